"""What makes an ACL valid, what it applies to, which ACLs a filter selects, and their writing."""

from collections.abc import Collection, Iterable
from functools import lru_cache, partial
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from broker.security.access import CLUSTER_NAME, Operation, Resource
from broker.security.tables import ACLS, ROWS_PER_WRITE, Acl, Pattern, Permission
from protocol.errors import ErrorCode, KafkaError

MAX_ACLS_PER_REQUEST = 10_000
WILDCARD = "*"
EVERYBODY = "User:*"

# Allowing one of these allows the key as well. Denying one does not deny it.
_IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}

# Wire codes that only a filter may use.
ANY = 1
MATCH = 2  # as a pattern type: every pattern that applies to the name


class Filter(NamedTuple):
    """None, like ANY, selects everything. Its fields are in the order of the wire."""

    resource: int
    name: str | None
    pattern: int
    principal: str | None
    host: str | None
    operation: int
    permission: int

    def select(self, acls: Iterable[Acl]) -> list[Acl]:
        """Raises KafkaError."""
        if self.resource not in (ANY, *Resource) or self.pattern not in (ANY, MATCH, *Pattern):
            raise _invalid("Unknown patternFilter.")
        if self.operation not in (ANY, *Operation) or self.permission not in (ANY, *Permission):
            raise _invalid("Unknown entryFilter.")
        resource, name, pattern, principal, host, operation, permission = self
        return sorted(
            acl
            for acl in acls
            if (name is None or name == acl.name or (pattern == MATCH and _covers(acl, name)))
            and principal in (None, acl.principal)
            and resource in (ANY, acl.resource)
            and pattern in (ANY, MATCH, acl.pattern)
            and host in (None, acl.host)
            and operation in (ANY, acl.operation)
            and permission in (ANY, acl.permission)
        )


def validated(
    resource: int, name: str, pattern: int, principal: str, host: str, operation: int, grant: int
) -> Acl:
    """Raises KafkaError."""
    try:
        kind, how = Resource(resource), Pattern(pattern)
        acl = Acl(kind, name, how, principal, host, Operation(operation), Permission(grant))
    except ValueError as error:
        raise _invalid(f"Invalid ACL: {error}") from None
    if kind is Resource.CLUSTER and name != CLUSTER_NAME:
        raise _invalid(f"The only valid name for the CLUSTER resource is {CLUSTER_NAME}")
    if not name:
        raise _invalid("Invalid empty resource name")
    if ":" not in principal:
        raise _invalid(
            f"Could not parse principal from `{principal[:500]}` (no colon is present separating "
            "the principal type from the principal name)"
        )
    if not host:
        raise _invalid("Host pattern cannot be null or empty")
    if "/" in host:
        try:
            ip_network(host, strict=False)
        except ValueError:
            raise _invalid(f"Invalid CIDR notation '{host[:500]}'") from None
    return acl


async def store(metadata: Metadata, acls: Collection[Acl], *, present: bool) -> None:
    """Add or remove them. Raises KafkaError.

    It may take several writes, so their order is one in which no step allows too much.
    """
    first = Permission.DENY if present else Permission.ALLOW
    ordered = sorted(acls, key=lambda acl: acl.permission is not first)
    for start in range(0, len(ordered), ROWS_PER_WRITE):
        await metadata.change(partial(_changes, ordered[start : start + ROWS_PER_WRITE], present))


def _changes(acls: list[Acl], present: bool, image: Image) -> Changes:
    changes: dict[str, bytes | None] = {}
    for acl in acls:
        if ((row := acl.row) in image.rows(ACLS)) != present:
            changes |= ACLS.put(row, acl) if present else ACLS.delete(row)
    return changes


def super_users_in(setting: str) -> set[str]:
    return {each.strip() for each in setting.split(";")}


def applies(acl: Acl, host: str, operation: Operation) -> bool:
    return (
        acl.operation is operation
        or acl.operation is Operation.ALL
        or (acl.permission is Permission.ALLOW and acl.operation in _IMPLIED_BY.get(operation, ()))
    ) and (acl.host == WILDCARD or _is_within(host, acl.host))


@lru_cache(4096)
def _is_within(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:  # a host name, which Kafka stores too, and never resolves
        return False


def _covers(acl: Acl, name: str) -> bool:
    return name.startswith(acl.name) if acl.pattern is Pattern.PREFIXED else acl.name == WILDCARD


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_REQUEST, message)
