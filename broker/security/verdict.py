"""Says whether a principal may do something, and by which rule.

`authorizer` decides the same for each request, faster and without a reason.
"""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from broker.security.access import CLUSTER_NAME, Operation, Resource
from broker.security.acls import ANY, EVERYBODY, MATCH, Filter, applies, super_users_in
from broker.security.tables import Acl, Permission

_CREATING_A_TOPIC = Operation.CREATE, Resource.TOPIC


class Question(Struct, frozen=True):
    principal: str
    host: str  # to something that is no address, only rules for every host apply
    operation: Operation
    resource: Resource
    name: str


class Verdict(Struct, frozen=True):
    allowed: bool
    code: str
    reason: str
    rules: list[Acl] = []  # each of which would decide it alone


def judge(
    asked: Question, acls: Collection[Acl], super_users: str, allow_if_no_acl: bool
) -> Verdict:
    verdict = _judge(asked, acls, super_users, allow_if_no_acl)
    if not verdict.allowed and (asked.operation, asked.resource) == _CREATING_A_TOPIC:
        creating_any = replace(asked, resource=Resource.CLUSTER, name=CLUSTER_NAME)
        if (wider := _judge(creating_any, acls, super_users, allow_if_no_acl)).allowed:
            return wider
    return verdict


def _judge(
    asked: Question, acls: Collection[Acl], super_users: str, allow_if_no_acl: bool
) -> Verdict:
    if asked.principal in super_users_in(super_users):
        return Verdict(True, "super-user", "it is in super.users")
    covering = Filter(asked.resource, asked.name, MATCH, None, None, ANY, ANY).select(acls)
    if not covering:
        setting = f"allow.everyone.if.no.acl.found is {str(allow_if_no_acl).lower()}"
        return Verdict(allow_if_no_acl, "no-acl", f"no ACL covers it, and {setting}")
    rules = [
        acl
        for acl in covering
        if acl.principal in (asked.principal, EVERYBODY)
        and applies(acl, asked.host, asked.operation)
    ]
    if denials := [acl for acl in rules if acl.permission is Permission.DENY]:
        return Verdict(False, "denied", "a rule denies it", denials)
    if rules:
        return Verdict(True, "allowed", "a rule allows it", rules)
    return Verdict(False, "not-allowed", "ACLs cover it, and none allows this")
