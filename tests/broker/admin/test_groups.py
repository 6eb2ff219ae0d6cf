"""Finding, resetting and deleting groups over HTTP."""

from urllib.parse import quote

import pytest

from broker.security.access import Operation, Resource
from harness.batches import Record
from harness.client import unique_name
from harness.transactions import committed_offset
from protocol.errors import ErrorCode
from protocol.messages.create_acls import CreateAclsRequest
from protocol.messages.list_group_overviews import ListGroupOverviewsRequest
from tests.blackbox.security.secured import AUTHORIZER, acl
from tests.broker.admin.api import Api, commit


@pytest.fixture
def topic(client, create_topic):
    """Two partitions. The first has offsets 2 to 9, each with ten times that as its time."""
    topic = create_topic(2, config={"retention.ms": -1})
    client.produce(topic, *(Record(None, b"x", 10 * n) for n in range(10)))
    client.try_delete_records(topic, 2)
    return topic


@pytest.fixture
def group(client, topic):
    commit(client, group := unique_name("group"), topic, 5)
    return group


@pytest.mark.parametrize(
    ("where", "offset"),
    [
        ({"to": "earliest"}, 2),
        ({"to": "latest"}, 10),
        ({"time": 65}, 7),
        ({"time": 1000}, 10),
        ({"offset": 0}, 2),
        ({"shift": -1}, 4),
        ({"shift": 10**30}, 10),
    ],
)
def test_a_reset_does_what_its_preview_says(api, client, topic, group, where, offset):
    moves = [{"topic": topic, "partition": 0, "previous": 5, "offset": offset}]
    assert api.post("group/reset", id=group, dry_run=True, **where)["offsets"] == moves
    assert committed_offset(client, group, topic) == 5
    assert api.post("group/reset", id=group, **where)["offsets"] == moves
    assert committed_offset(client, group, topic) == offset


def test_naming_a_topic_covers_partitions_without_an_offset(api, topic, group):
    moves = api.post("group/reset", id=group, topic=topic, to="latest")["offsets"]
    assert [(each["previous"], each["offset"]) for each in moves] == [(5, 10), (None, 0)]


@pytest.mark.parametrize(
    ("asked", "status", "words"),
    [
        ({}, 400, "Give one of"),
        ({"to": "latest", "offset": 0}, 400, "Give one of"),
        ({"to": "latest", "partition": 0}, 400, "needs a topic"),
        ({"to": "latest", "topic": "absent"}, 404, "no topic"),
        ({"to": "latest", "id": "absent"}, 404, "no group"),
        ({"offsets": []}, 400, "no offset"),
    ],
)
def test_a_bad_reset_is_named(api, client, topic, group, asked, status, words):
    answer = api.send("POST", "group/reset", {"id": group} | asked)
    assert (answer.status, words in answer.json["error"]["message"]) == (status, True)
    assert committed_offset(client, group, topic) == 5


def test_lag_counts_what_a_partition_without_a_commit_holds(api, client, topic):
    client.produce(topic, b"a", b"b", b"c", partition=1)
    commit(client, group := unique_name("group"), topic, 1, 1)
    (listed,) = api.get(f"groups?topic={topic}")["groups"]
    for described in (listed, api.get(f"groups/{group}"), api.get(f"group?id={group}")):
        (unread,) = described["uncommitted"]
        assert (unread["partition"], unread["end_offset"], unread["lag"]) == (0, 10, 8)
        assert unread["lag_ms"] > 0
        assert [each["lag"] for each in described["offsets"]] == [2]
        assert described["lag"] == 10


@pytest.mark.parametrize("name", [".", "..", "a/../b", "é ?&#"])
def test_a_group_of_any_name_is_found_and_deleted(api, client, topic, name):
    commit(client, name, topic, 4)
    path = f"group?id={quote(name, safe='')}"
    assert api.get(f"groups?cluster=true&topic={topic}")["groups"][0]["id"] == name
    assert api.get(path)["lag"] == 6
    assert api.call("DELETE", "group", {"id": name}) == {"deleted": name}
    assert api.send("GET", path).refusal == (404, "GROUP_ID_NOT_FOUND")


def test_only_brokers_may_list_overviews(start_broker):
    settings = {"authorizer.class.name": AUTHORIZER, "allow.everyone.if.no.acl.found": True}
    client = (broker := start_broker(settings | {"cordwood.admin.token": "t"})).connect()
    commit(client, "g", client.create_topic(), 0)
    assert len(client.call(ListGroupOverviewsRequest(), 0).groups) == 1
    client.call(CreateAclsRequest([acl("broker", Operation.CLUSTER_ACTION, Resource.CLUSTER)]))
    refusal = client.call(ListGroupOverviewsRequest(), 0)
    assert (refusal.error_code, refusal.groups) == (ErrorCode.CLUSTER_AUTHORIZATION_FAILED, [])
    (rule,) = Api(broker).send("GET", "acls", None, {"Authorization": "Bearer t"}).json["acls"]
    assert (rule["operation"], rule["permission"]) == ("CLUSTER_ACTION", "ALLOW")
