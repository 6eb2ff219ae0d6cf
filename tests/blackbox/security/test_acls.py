"""Storing, finding and removing ACLs, and what they add up to."""

import pytest
from msgspec.structs import astuple

from broker.security.access import Operation, Resource
from harness.client import succeeded, unique_name
from harness.transactions import patiently
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.create_acls import AclCreation, CreateAclsRequest
from protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from protocol.messages.describe_acls import DescribeAclsRequest
from protocol.messages.describe_cluster import DescribeClusterRequest
from protocol.messages.init_producer_id import InitProducerIdRequest
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.blackbox.security.secured import (
    ALLOW,
    ANY,
    DENY,
    LITERAL,
    MATCH,
    PREFIXED,
    acl,
    find_acls,
    may_describe,
)

TOPIC, GROUP, CLUSTER = Resource.TOPIC, Resource.GROUP, Resource.CLUSTER
ALL, READ, WRITE, DESCRIBE = Operation.ALL, Operation.READ, Operation.WRITE, Operation.DESCRIBE


def everything_of(user):
    return DeleteAclsFilter(ANY, None, ANY, f"User:{user}", None, ANY, ANY)


def operations(bits):
    return {each for each in Operation if bits >> each & 1}


def operations_on(client, topic):
    topics = [MetadataRequestTopic(name=topic)]
    request = MetadataRequest(topics, False, include_topic_authorized_operations=True)
    return operations(client.call(request, 12).topics[0].topic_authorized_operations)


def test_without_an_authorizer_security_is_disabled(client):
    (created,) = client.call(CreateAclsRequest([acl("a", READ, TOPIC, "t")])).results
    described = client.call(DescribeAclsRequest(*astuple(everything_of("a"))))
    (deleted,) = client.call(DeleteAclsRequest([everything_of("a")])).filter_results
    for reply in (created, described, deleted):
        assert reply.error_code == ErrorCode.SECURITY_DISABLED


def test_filters(secured):
    user = unique_name("user")
    rules = [
        acl(user, READ, TOPIC, "orders"),
        acl(user, WRITE, TOPIC, "ord", pattern=PREFIXED),
        acl(user, ALL, TOPIC, "*", host="192.0.2.1", permission=DENY),
        acl(user, READ, GROUP, "orders"),
        acl(user, READ, TOPIC, "ord"),
    ]
    secured.grant(*rules, rules[0])
    secured.grant(rules[1])

    def found(**fields):
        stored = find_acls(secured.admin, principal=f"User:{user}", **fields)
        return sorted(list(map(astuple, rules)).index(each) for each in stored)

    assert found() == [0, 1, 2, 3, 4]
    assert found(name="orders") == [0, 3]
    assert found(name="ord") == [1, 4]
    assert found(name="ord", pattern=LITERAL) == [4]
    assert found(name="orders", pattern=MATCH, resource=TOPIC) == [0, 1, 2]
    assert found(pattern=MATCH) == [0, 1, 2, 3, 4]
    assert found(pattern=PREFIXED) == [1]
    assert found(host="*") == [0, 1, 3, 4]
    assert found(operation=READ, resource=TOPIC) == [0, 4]
    assert found(permission_type=DENY) == [2]

    reading = DeleteAclsFilter(ANY, None, ANY, f"User:{user}", None, READ, ANY)
    groups = DeleteAclsFilter(GROUP, None, ANY, f"User:{user}", None, ANY, ANY)
    results = secured.admin.call(DeleteAclsRequest([reading, groups])).filter_results
    removed = [{astuple(each)[2:] for each in succeeded(r).matching_acls} for r in results]
    assert removed == [{astuple(rules[i]) for i in indexes} for indexes in ([0, 3, 4], [3])]
    wait_until(lambda: found() == [1, 2])


def test_an_invalid_acl_spoils_no_other(secured):
    user = unique_name("user")
    invalid = [
        acl(user, READ, TOPIC, ""),
        acl(user, READ, CLUSTER, "another-cluster"),
        acl(user, READ, TOPIC, "t", host=""),
        acl(user, READ, TOPIC, "t", host="192.0.2.0/33"),
        AclCreation(TOPIC, "t", LITERAL, "no-colon", "*", READ, ALLOW),
    ]
    valid = acl(user, READ, TOPIC, "t")
    results = secured.admin.call(CreateAclsRequest([*invalid, valid])).results
    assert [each.error_code for each in results] == [ErrorCode.INVALID_REQUEST] * 5 + [0]
    stored = wait_until(lambda: find_acls(secured.admin, principal=f"User:{user}"))
    assert stored == {astuple(valid)}


@pytest.mark.cordwood_only("Kafka hangs up, or fails the whole request")
def test_codes_that_mean_nothing_are_invalid(secured):
    creations = [acl("a", 99, TOPIC, "t"), acl("a", READ, ANY, "t")]
    for reply in (
        *secured.admin.call(CreateAclsRequest(creations)).results,
        secured.admin.call(DescribeAclsRequest()),
        *secured.admin.call(DeleteAclsRequest([DeleteAclsFilter()])).filter_results,
    ):
        assert reply.error_code == ErrorCode.INVALID_REQUEST


def test_a_denial_wins_and_implies_nothing(secured):
    user, client = secured.new_client()
    topic = secured.admin.create_topic()
    secured.grant(
        acl(user, READ, TOPIC, topic[:-3], pattern=PREFIXED),
        acl("*", Operation.ALTER_CONFIGS, TOPIC, topic),
        acl(user, Operation.DELETE, TOPIC, topic + "-longer", pattern=PREFIXED),
        acl(user, WRITE, GROUP, topic),
    )
    configs = {Operation.ALTER_CONFIGS, Operation.DESCRIBE_CONFIGS}
    assert operations_on(client, topic) == {READ, DESCRIBE, *configs}
    secured.grant(acl(user, READ, TOPIC, "*", permission=DENY))
    assert operations_on(client, topic) == {DESCRIBE, *configs}
    secured.grant(acl("*", ALL, TOPIC, topic[:-1], pattern=PREFIXED, permission=DENY))
    assert not may_describe(client, topic)
    assert may_describe(secured.admin, topic)


@pytest.mark.parametrize(
    ("host", "applies"),
    [
        ("127.0.0.1", True),
        ("127.0.0.2", False),
        ("127.0.0.0/8", True),
        ("127.0.0.9/24", True),
        ("192.0.2.0/24", False),
        ("::/0", False),
        ("localhost", False),
    ],
)
def test_hosts(secured, host, applies):
    topic = unique_name()
    secured.grant(acl("alice", DESCRIBE, TOPIC, topic, host=host))
    assert may_describe(secured.log_in("alice"), topic) == applies


def test_the_clusters_operations_are_told_only_to_those_who_may_describe_it(secured):
    user, client = secured.new_client()
    request = DescribeClusterRequest(True)
    secured.grant(acl(user, Operation.CREATE, CLUSTER))
    assert client.call(request).cluster_authorized_operations == 0
    secured.grant(acl(user, DESCRIBE, CLUSTER))
    told = operations(client.call(request).cluster_authorized_operations)
    assert told == {Operation.CREATE, DESCRIBE}


def test_idempotence_takes_one_topic_that_may_be_written(secured):
    user, client = secured.new_client()

    def gets_an_id():
        return not patiently(lambda: client.call(InitProducerIdRequest(None), 4)).error_code

    secured.grant(acl(user, WRITE, TOPIC, "ab"), acl(user, WRITE, TOPIC, "ab", permission=DENY))
    assert not gets_an_id()
    secured.grant(acl(user, WRITE, TOPIC, "ab", pattern=PREFIXED))
    assert gets_an_id()
    secured.grant(acl(user, ALL, TOPIC, "a", pattern=PREFIXED, permission=DENY))
    assert not gets_an_id()
    secured.grant(acl(user, ALL, TOPIC, "*"))
    assert gets_an_id()


def test_hundreds_come_and_go_at_once_and_bind_open_connections(secured):
    user, client = secured.new_client()
    secured.grant(*(acl(user, READ, TOPIC, f"topic-{number}") for number in range(350)))
    assert may_describe(client, "topic-349") and not may_describe(client, "topic-350")
    (result,) = secured.admin.call(DeleteAclsRequest([everything_of(user)])).filter_results
    assert len(result.matching_acls) == 350
    wait_until(lambda: not find_acls(secured.admin, principal=f"User:{user}"))
    assert not may_describe(client, "topic-349")
