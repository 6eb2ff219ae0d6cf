"""Members, assignments, and what an operator does to a share group."""

import pytest

from harness.client import succeeded
from harness.share import (
    ACCEPT,
    GROUP_RESOURCE,
    ShareMember,
    alter_share_offset,
    configure_group,
    describe_share_group,
    share_offsets,
)
from harness.transactions import patiently
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages import delete_share_group_offsets as delete
from protocol.messages import initialize_share_group_state as initialize
from protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from protocol.messages.delete_groups import DeleteGroupsRequest
from protocol.messages.list_groups import ListGroupsRequest
from tests.blackbox.groups.members import Classic, Consumer, commit, new_group
from tests.blackbox.test_configs import SET, edit


def delete_group(client, group):
    return client.call(DeleteGroupsRequest([group])).results[0].error_code


def delete_offsets(client, group, topic):
    topics = [delete.DeleteShareGroupOffsetsRequestTopic(topic)]
    return client.call(delete.DeleteShareGroupOffsetsRequest(group, topics))


@pytest.mark.parametrize(("partitions", "members", "each"), [(4, 2, 2), (2, 4, 1)])
def test_partitions_are_spread_evenly(create_topic, join, partitions, members, each):
    topic = create_topic(partitions)
    joined = [join(topic) for _ in range(members)]

    def is_even():
        held = [succeeded(member.beat()) and member.partitions for member in joined]
        dealt = sorted(index for indexes in held for index in indexes)
        expected = sorted([*range(partitions)] * (members * each // partitions))
        return dealt == expected and {len(indexes) for indexes in held} == {each}

    wait_until(is_even)


@pytest.mark.one_node
def test_a_partition_that_is_added_is_read_from_its_start(client, group, topic, join):
    configure_group(client, group, {"share.auto.offset.reset": "latest"})
    member = join()
    growth = CreatePartitionsRequest([CreatePartitionsTopic(topic, 2, None)], timeout_ms=30_000)
    succeeded(client.call(growth).results[0])
    client.wait_for_leaders(topic, 2)
    client.produce(topic, b"early", partition=1)
    wait_until(lambda: member.beat() and member.partitions == [0, 1])
    assert share_offsets(client, group)[topic, 1][0] == 0


@pytest.mark.one_node
def test_setting_one_offset_makes_the_other_partitions_count_as_added(
    client, create_topic, group, join
):
    configure_group(client, group, {"share.auto.offset.reset": "latest"})
    topic = create_topic(2)
    succeeded(alter_share_offset(client, group, topic, 0))
    member = join(topic)
    wait_until(lambda: member.beat() and member.partitions == [0, 1])
    assert share_offsets(client, group)[topic, 1][0] == 0


@pytest.mark.one_node
def test_no_state_is_started_for_a_topic_that_the_coordinator_does_not_know(client, group, join):
    join()
    topics = [initialize.InitializeStateData(bytes(range(16)), [initialize.PartitionData(0)])]
    reply = patiently(
        lambda: (
            client.call(initialize.InitializeShareGroupStateRequest(group, topics))
            .results[0]
            .partitions[0]
        )
    )
    assert reply.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


def test_a_group_is_listed_and_described(client, group, topic, join):
    member = join()
    described = succeeded(describe_share_group(client, group))
    assert (described.group_state, described.assignor_name) == ("Stable", "simple")
    (shown,) = described.members
    assert (shown.member_id, shown.subscribed_topic_names) == (member.id, [topic])
    assert [(t.topic_name, t.partitions) for t in shown.assignment.topic_partitions] == [
        (topic, [0])
    ]
    member.leave()
    listed = client.call(ListGroupsRequest(types_filter=["Share"])).groups
    (entry,) = (each for each in listed if each.group_id == group)
    assert (entry.protocol_type, entry.group_state, entry.group_type) == ("share", "Empty", "share")


def test_a_member_is_fenced_or_times_out(client, group, join):
    member = join()
    assert member.beat(member.epoch + 1).error_code == ErrorCode.FENCED_MEMBER_EPOCH
    configure_group(client, group, {"share.session.timeout.ms": 200})
    wait_until(lambda: member.beat() and not describe_share_group(client, group).error_code)
    wait_until(lambda: not describe_share_group(client, group).members, "the session to end")
    assert member.beat().error_code == ErrorCode.UNKNOWN_MEMBER_ID


def test_an_id_belongs_to_one_kind_of_group(client, group, topic, join):
    join().leave()
    joining = {"rebalance_timeout_ms": 1, "subscribed_topic_names": [topic], "topic_partitions": []}
    assert Consumer(client, group, topic).beat(**joining).error_code == ErrorCode.GROUP_ID_NOT_FOUND
    classic = client.call(Classic(client, group, topic).join_request())
    assert classic.error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    assert commit(client, group, topic, 0) == ErrorCode.GROUP_ID_NOT_FOUND
    Consumer(client, other := new_group(client), topic).join()
    assert ShareMember(client, other, topic).beat().error_code == ErrorCode.GROUP_ID_NOT_FOUND


@pytest.mark.parametrize("change", ["alter", "delete offsets", "delete group"])
def test_an_empty_group_can_be_made_to_read_again(client, group, topic, join, change):
    def attempt():
        if change == "alter":
            return alter_share_offset(client, group, topic, 1).error_code
        if change == "delete offsets":
            return delete_offsets(client, group, topic).error_code
        return delete_group(client, group)

    client.produce(topic, b"a", b"b")
    member = join()
    member.take()
    assert not member.acknowledge((0, 1, ACCEPT))
    assert attempt() == ErrorCode.NON_EMPTY_GROUP
    succeeded(member.beat(-1))
    member.client.close()  # only this makes Kafka's leader forget what it has cached
    assert not attempt()
    starts = [start for start, _ in share_offsets(client, group).values()]
    assert starts == ([1] if change == "alter" else [])
    assert join().take() == ({1: 1} if change == "alter" else {0: 1, 1: 1})


@pytest.mark.cordwood_only("Kafka's leader goes on with the state that it has cached")
def test_a_session_that_outlives_its_member_does_not_undo_a_new_offset(client, group, topic, join):
    client.produce(topic, b"a", b"b")
    lingering = join()
    lingering.take()
    assert not lingering.acknowledge((0, 1, ACCEPT))
    succeeded(lingering.beat(-1))
    succeeded(alter_share_offset(client, group, topic, 1))
    assert join().take() == {1: 1}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("share.auto.offset.reset", "none"),
        ("share.auto.offset.reset", "by_duration:-PT1H"),
        ("share.auto.offset.reset", "by_duration:PT"),
        ("share.delivery.count.limit", "26"),
        ("share.record.lock.duration.ms", "600001"),
        ("share.isolation.level", "serializable"),
        ("errors.deadletterqueue.topic.name", "__consumer_offsets"),
    ],
)
def test_a_bad_setting_is_refused(client, group, key, value):
    result = edit(client, GROUP_RESOURCE, group, (key, SET, value))
    assert result.error_code == ErrorCode.INVALID_CONFIG


def test_a_group_can_go_as_far_as_the_brokers_bound(client, group):
    limit = ("share.delivery.count.limit", SET, "25")  # the broker's own value cannot exceed 10
    succeeded(edit(client, GROUP_RESOURCE, group, limit))
