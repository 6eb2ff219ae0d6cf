"""Decides as Kafka's standard authorizer does, at a cost that does not grow with the ACLs."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Self

import structlog

from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.security.access import Operation, Resource
from broker.security.acls import EVERYBODY, WILDCARD, applies, super_users_in
from broker.security.status import SecurityStatus
from broker.security.tables import ACLS, Acl, Pattern, Permission

log = structlog.get_logger()

CACHED_VERDICTS = 1 << 15
LONGEST_CACHED_NAME = 255

# Added to a name, it gives one that only prefixes and the wildcard apply to.
_UNUSED_ENDING = "\0"

_Target = tuple[Resource, Pattern, str]


class AclAuthorizer:
    """An `Authorizer`."""

    def __init__(self, super_users: str, allow_if_no_acl: bool, status: SecurityStatus) -> None:
        self._refusals = status.refusals
        self._super_users = super_users_in(super_users)
        self._allow_if_no_acl = allow_if_no_acl
        self._by_principal: dict[str, dict[_Target, set[Acl]]] = {}
        self._targets = Counter[_Target]()
        self._prefix_lengths = Counter[int]()
        self._recall = lru_cache(CACHED_VERDICTS)(self._decide)

    @classmethod
    def following(cls, metadata: Metadata, status: SecurityStatus) -> Self:
        settings = metadata.image.config.settings
        authorizer = cls(settings.super_users, settings.allow_everyone_if_no_acl_found, status)
        authorizer.update(metadata.image.rows(ACLS).values(), ())
        metadata.listeners.append(authorizer._follow)
        return authorizer

    def update(self, added: Iterable[Acl], removed: Iterable[Acl]) -> None:
        self._recall.cache_clear()
        for acl in added:
            own = self._by_principal.setdefault(acl.principal, {})
            own.setdefault(_target_of(acl), set()).add(acl)
            self._count(acl, 1)
        for acl in removed:
            own, target = self._by_principal[acl.principal], _target_of(acl)
            own[target].remove(acl)
            _drop_if_empty(own, target)
            _drop_if_empty(self._by_principal, acl.principal)
            self._count(acl, -1)

    def allows(
        self,
        principal: str,
        host: str,
        operation: Operation,
        resource: Resource,
        name: str,
        quiet: bool = False,
    ) -> bool:
        decide = self._recall if len(name) <= LONGEST_CACHED_NAME else self._decide
        if principal in self._super_users or decide(principal, host, operation, resource, name):
            return True
        if quiet:
            return False
        self._refusals[resource, operation] += 1
        log.debug(
            "not allowed",
            principal=principal,
            client=host,
            operation=operation.name,
            resource=resource.name,
            name=name[:500],
        )
        return False

    def allows_some(
        self, principal: str, host: str, operation: Operation, resource: Resource
    ) -> bool:
        names = (
            name if pattern is Pattern.LITERAL else name + _UNUSED_ENDING
            for who in (principal, EVERYBODY)
            for kind, pattern, name in self._by_principal.get(who, ())
            if kind is resource
        )
        return any(
            self._decide(principal, host, operation, resource, name) for name in names
        ) or self.allows(principal, host, operation, resource, _UNUSED_ENDING)

    def _decide(
        self, principal: str, host: str, operation: Operation, resource: Resource, name: str
    ) -> bool:
        candidates = [(resource, Pattern.LITERAL, name), (resource, Pattern.LITERAL, WILDCARD)]
        for length in self._prefix_lengths:
            if length <= len(name):
                candidates.append((resource, Pattern.PREFIXED, name[:length]))
        targets = [target for target in candidates if target in self._targets]
        if not targets:
            return self._allow_if_no_acl
        allowed = False
        for who in (principal, EVERYBODY):
            own = self._by_principal.get(who, {})
            for target in targets:
                for acl in own.get(target, ()):
                    if applies(acl, host, operation):
                        if acl.permission is Permission.DENY:
                            return False
                        allowed = True
        return allowed

    def _follow(self, previous: Image, image: Image) -> None:
        if image.differs(previous, ACLS):
            old, new = previous.rows(ACLS), image.rows(ACLS)
            added = [acl for row, acl in new.items() if row not in old]
            self.update(added, [acl for row, acl in old.items() if row not in new])

    def _count(self, acl: Acl, step: int) -> None:
        self._targets[_target_of(acl)] += step
        _drop_if_empty(self._targets, _target_of(acl))
        if acl.pattern is Pattern.PREFIXED:
            self._prefix_lengths[len(acl.name)] += step
            _drop_if_empty(self._prefix_lengths, len(acl.name))


def _target_of(acl: Acl) -> _Target:
    return acl.resource, acl.pattern, acl.name


def _drop_if_empty(entries: dict[Any, Any], key: object) -> None:
    if not entries[key]:
        del entries[key]
