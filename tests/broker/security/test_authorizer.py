"""The authorizer's index against a plain reading of the rules."""

import random

import pytest

from broker.security import acls
from broker.security.access import Operation, Resource
from broker.security.authorizer import AclAuthorizer
from broker.security.status import SecurityStatus
from broker.security.tables import ROWS_PER_WRITE, Acl, Pattern, Permission
from broker.security.verdict import Question, judge

NAMES = ["a", "ab", "abc", "b", "*"]
OPERATIONS = [Operation.READ, Operation.WRITE, Operation.DESCRIBE]
RESOURCES = [Resource.TOPIC, Resource.GROUP]


def random_acl(draw):
    return Acl(
        draw.choice(RESOURCES),
        draw.choice(NAMES),
        draw.choice(list(Pattern)),
        draw.choice(["User:ann", "User:bob", "User:*", "Group:ann"]),
        draw.choice(["*", "*", "192.0.2.1", "192.0.2.2"]),
        draw.choice([*OPERATIONS, Operation.ALL]),
        draw.choice([Permission.ALLOW, Permission.ALLOW, Permission.DENY]),
    )


def plainly_allows(rules, default, principal, host, operation, resource, name):
    fitting = [
        rule
        for rule in rules
        if rule.resource == resource
        if (name.startswith(rule.name) if rule.pattern == 4 else rule.name in (name, "*"))
    ]
    own = [r for r in fitting if r.principal in (principal, "User:*") and r.host in (host, "*")]
    denied = {rule.operation for rule in own if rule.permission == Permission.DENY}
    allowed = {rule.operation for rule in own if rule.permission == Permission.ALLOW}
    if allowed:
        allowed.add(Operation.DESCRIBE)
    wanted = {operation, Operation.ALL}
    return bool(allowed & wanted and not denied & wanted) if fitting else default


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_the_rules_as_they_come_and_go(seed):
    draw, default, rules = random.Random(seed), bool(seed % 2), set()
    authorizer = AclAuthorizer("User:root", default, SecurityStatus())
    verdicts = set()
    for _ in range(300):
        if len(rules) > draw.randrange(16):
            rules.remove(rule := draw.choice(sorted(rules)))
            authorizer.update([], [rule])
        elif (rule := random_acl(draw)) not in rules:
            rules.add(rule)
            authorizer.update([rule], [])
        asking = "User:ann", "192.0.2.1", draw.choice(OPERATIONS), draw.choice(RESOURCES)
        names = [*NAMES, *(f"{name}z" for name in NAMES), "z"]
        expected = [plainly_allows(rules, default, *asking, name) for name in names]
        assert [authorizer.allows(*asking, name) for name in names] == expected
        judged = [judge(Question(*asking, name), rules, "User:root", default) for name in names]
        assert [each.allowed for each in judged] == expected
        assert authorizer.allows_some(*asking) == any(expected)
        assert authorizer.allows("User:root", *asking[1:], "a")
        verdicts.update(expected)
    assert verdicts == {True, False}


def test_whoever_may_create_on_the_cluster_is_said_to_create_any_topic():
    rule = acls.validated(4, "kafka-cluster", 3, "User:a", "*", Operation.CREATE, 3)
    asked = Question("User:a", "::1", Operation.CREATE, Resource.TOPIC, "t")
    assert judge(asked, [rule], "", False).rules == [rule]


def test_an_ipv6_host_may_be_spelled_as_java_does():
    authorizer, asking = (
        AclAuthorizer("", False, SecurityStatus()),
        (Operation.READ, Resource.TOPIC, "t"),
    )
    authorizer.update([acls.validated(2, "t", 3, "User:a", "0:0:0:0:0:0:0:1", 3, 3)], [])
    assert authorizer.allows("User:a", "::1", *asking)
    assert not authorizer.allows("User:a", "::2", *asking)


@pytest.mark.parametrize("present", [True, False], ids=["adding", "removing"])
async def test_many_are_written_in_small_steps_that_never_allow_too_much(present):
    rules = [acls.validated(2, f"t{n}", 3, "User:a", "*", 3, 2 + n % 2) for n in range(450)]
    by_row, writes = {rule.row: rule for rule in rules}, []

    class Recorder:
        def rows(self, table):
            return {} if present else by_row

        async def change(self, decide):
            writes.append([by_row[key.partition("/")[2]].permission for key in decide(self)])

    await acls.store(Recorder(), rules, present=present)
    assert max(map(len, writes)) == ROWS_PER_WRITE
    order = [permission for write in writes for permission in write]
    assert order == sorted((rule.permission for rule in rules), reverse=not present)
