"""The consumer protocol (KIP-848), request by request."""

import pytest

from harness.client import succeeded, unique_name
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from protocol.messages.leave_group import MemberIdentity
from tests.blackbox.groups.members import (
    Consumer,
    converge,
    describe,
    describe_consumers,
    fetch_reply,
    listed,
    remove,
)


@pytest.fixture
def topic(create_topic):
    return create_topic(4)


@pytest.fixture
def consumer(client, group, topic):
    return lambda **options: Consumer(client, group, topic, **options)


def test_the_first_member_gets_everything_at_once(consumer, client, group, topic):
    only = consumer(rack_id="r1")
    reply = succeeded(only.try_join())
    assert (reply.member_id, reply.member_epoch, reply.heartbeat_interval_ms) == (only.id, 2, 50)
    assert only.partitions == [0, 1, 2, 3]
    assert only.beat().assignment is None
    assert only.acknowledge(**only.fields).assignment == reply.assignment

    described = succeeded(describe_consumers(client, group))
    assert (described.group_epoch, described.assignment_epoch) == (2, 2)
    assert (described.group_state, described.assignor_name) == ("Stable", "uniform")
    (entry,) = described.members
    assert (entry.member_id, entry.member_epoch, entry.member_type) == (only.id, 2, 1)
    assert (entry.client_id, entry.client_host, entry.rack_id) == ("tests", "/127.0.0.1", "r1")
    assert (entry.subscribed_topic_names, entry.subscribed_topic_regex) == ([topic], "")
    assert entry.assignment == entry.target_assignment
    assert entry.assignment.topic_partitions[0].topic_name == topic
    assert listed(client)[group] == ("consumer", "Stable")
    assert describe(client, group).error_code == ErrorCode.GROUP_ID_NOT_FOUND


def test_version_0_may_leave_the_id_to_the_broker(consumer):
    assert len(succeeded(consumer().try_join(0, member_id="")).member_id) == 22


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"member_id": " "}, ErrorCode.INVALID_REQUEST),
        ({"rack_id": ""}, ErrorCode.INVALID_REQUEST),
        ({"rebalance_timeout_ms": -1}, ErrorCode.INVALID_REQUEST),
        ({"topic_partitions": None}, ErrorCode.INVALID_REQUEST),
        ({"subscribed_topic_names": None}, ErrorCode.INVALID_REQUEST),
        ({"member_epoch": -2}, ErrorCode.INVALID_REQUEST),
        ({"member_epoch": -3}, ErrorCode.INVALID_REQUEST),
        ({"member_epoch": 5}, ErrorCode.GROUP_ID_NOT_FOUND),
        ({"member_epoch": -1}, ErrorCode.GROUP_ID_NOT_FOUND),
        ({"server_assignor": "mine"}, ErrorCode.UNSUPPORTED_ASSIGNOR),
        ({"subscribed_topic_regex": "("}, ErrorCode.INVALID_REGULAR_EXPRESSION),
        ({"subscribed_topic_regex": r"(a)\1"}, ErrorCode.INVALID_REGULAR_EXPRESSION),
    ],
)
def test_a_bad_heartbeat_is_refused_and_makes_no_group(client, group, fields, code):
    reply = Consumer(client, group, "a-topic").try_join(**fields)
    assert reply.error_code == code and reply.error_message
    assert describe_consumers(client, group).error_code == ErrorCode.GROUP_ID_NOT_FOUND


def test_a_partition_moves_only_after_it_was_given_up(consumer, client, group):
    first, second = consumer().join(), consumer().join()
    assert (second.epoch, second.partitions) == (3, [])
    first.beat()
    assert (first.epoch, len(first.partitions)) == (2, 2)
    assert second.beat().assignment is None
    described = describe_consumers(client, group)
    assert described.group_state == "Reconciling"
    (entry,) = [each for each in described.members if each.member_id == first.id]
    assert sorted(entry.assignment.topic_partitions[0].partitions) == [0, 1, 2, 3]

    assert first.acknowledge().member_epoch == 3
    second.beat()
    assert sorted(first.partitions + second.partitions) == [0, 1, 2, 3]

    assert second.leave().member_epoch == -1
    assert describe_consumers(client, group).group_state == "Assigning"
    first.beat()
    assert (first.epoch, first.partitions) == (4, [0, 1, 2, 3])


def test_epochs_fence_a_member_but_forgive_one_lost_response(consumer):
    first, second = consumer().join(), consumer().join()
    converge(first, second)
    assert first.beat(member_epoch=4).error_code == ErrorCode.FENCED_MEMBER_EPOCH
    assert first.beat(member_epoch=1).error_code == ErrorCode.FENCED_MEMBER_EPOCH
    assert first.beat(member_epoch=2).error_code == ErrorCode.FENCED_MEMBER_EPOCH
    assert succeeded(first.acknowledge(member_epoch=2)).member_epoch == 3
    assert first.beat(member_id="stranger").error_code == ErrorCode.UNKNOWN_MEMBER_ID
    assert first.join().epoch == 3 and len(first.partitions) == 2


def test_an_old_epoch_may_commit_for_partitions_held_since(consumer, client, group, topic):
    first, second = consumer().join(), consumer().join()
    converge(first, second)
    kept, lost = first.partitions[0], second.partitions[0]
    assert first.commit(topic, 1, partition=lost) == ErrorCode.NONE
    assert first.commit(topic, 1, partition=kept, epoch=2) == ErrorCode.NONE
    assert first.commit(topic, 1, partition=lost, epoch=2) == ErrorCode.STALE_MEMBER_EPOCH
    assert first.commit(topic, 1, partition=kept, epoch=4) == ErrorCode.STALE_MEMBER_EPOCH
    assert first.commit(topic, 1, version=8) == ErrorCode.UNSUPPORTED_VERSION

    def fetch(member_id, epoch):
        return fetch_reply(client, group, member_id=member_id, member_epoch=epoch).error_code

    assert fetch(first.id, 3) == fetch(None, -1) == ErrorCode.NONE
    assert fetch(first.id, 2) == ErrorCode.STALE_MEMBER_EPOCH
    assert fetch("stranger", 3) == ErrorCode.UNKNOWN_MEMBER_ID


def test_a_member_that_keeps_what_it_should_give_up_is_dropped(consumer):
    stubborn, second = consumer(rebalance_timeout_ms=100).join(), consumer().join()
    wait_until(lambda: stubborn.beat().error_code == ErrorCode.UNKNOWN_MEMBER_ID)
    second.beat()
    assert second.partitions == [0, 1, 2, 3]


def test_the_range_assignor_splits_equal_topics_alike(client, group, create_topic):
    topics = create_topic(5), create_topic(5)
    members = [
        Consumer(client, group, *topics, instance=name, server_assignor="range") for name in "ba"
    ]
    converge(*[member.join() for member in members])
    assert [list(each.owned.values()) for each in members] == [[[3, 4]] * 2, [[0, 1, 2]] * 2]
    assert describe_consumers(client, group).assignor_name == "range"


def test_the_uniform_assignor_moves_as_little_as_it_can(client, group, create_topic):
    topic = create_topic(12)
    members = [Consumer(client, group, topic).join() for _ in range(3)]
    converge(*members)
    before = [set(member.partitions) for member in members]
    converge(*members, Consumer(client, group, topic).join())
    assert [len(member.partitions) for member in members] == [3, 3, 3]
    assert all(set(member.partitions) < old for member, old in zip(members, before, strict=True))


def test_the_assignment_follows_the_topics(client, group):
    topic = unique_name()
    only = Consumer(client, group, topic).join()

    def reach(partitions):
        wait_until(lambda: succeeded(only.acknowledge()) and only.partitions == partitions)

    client.create_topic(name=topic)
    reach([0])
    client.call(CreatePartitionsRequest([CreatePartitionsTopic(topic, 2, None)], timeout_ms=9000))
    reach([0, 1])
    client.delete_topic(topic)
    reach([])


def test_a_pattern_matches_whole_names(client, group):
    stem = unique_name()
    for name, partitions in (
        (f"{stem}.a", 1),
        (f"{stem}.b", 2),
        (f"{stem}.bb", 4),
        (f"x{stem}.a", 8),
    ):
        client.create_topic(partitions, name=name)
    only = Consumer(client, group, subscribed_topic_regex=rf"{stem}\.[[:alpha:]]").join()
    wait_until(lambda: succeeded(only.acknowledge()) and only.partitions == [0, 0, 1])
    succeeded(only.beat(subscribed_topic_regex=""))
    wait_until(lambda: succeeded(only.acknowledge()) and only.partitions == [])


@pytest.mark.cordwood_only("Kafka matches in the background, and at most every ten seconds")
def test_a_pattern_takes_effect_at_once_even_if_it_invites_backtracking(client, group):
    stem = unique_name()
    client.create_topic(name=stem + "a" * 200)
    client.create_topic(name=stem + "ab")
    only = Consumer(client, group, subscribed_topic_regex=stem + "(a*)*b").join()
    assert only.partitions == [0]
    client.create_topic(name=stem + "b")
    only.beat()
    assert only.partitions == [0, 0]


def test_a_static_member_keeps_its_partitions_while_it_is_away(consumer):
    before, other = consumer(instance="a").join(), consumer().join()
    converge(before, other)
    after = consumer(instance="a")
    assert after.try_join().error_code == ErrorCode.UNRELEASED_INSTANCE_ID
    assert before.leave(-2).member_epoch == -2
    assert other.beat().assignment is None
    assert (after.join().epoch, after.partitions) == (3, before.partitions)
    assert other.beat().member_epoch == 3
    assert before.beat(member_epoch=3).error_code == ErrorCode.FENCED_INSTANCE_ID


@pytest.mark.cordwood_only("Kafka 4.4 takes the member for its own rival")
def test_a_static_member_may_repeat_its_first_heartbeat(consumer):
    only = consumer(instance="a")
    lost = succeeded(only.try_join())
    assert only.try_join() == lost
    other = consumer().join()
    converge(only, other)
    epoch, partitions = only.epoch, only.partitions
    assert (only.join().epoch, only.partitions) == (epoch, partitions)
    assert consumer(instance="a").try_join().error_code == ErrorCode.UNRELEASED_INSTANCE_ID


def test_an_operator_removes_members(consumer, client, group):
    consumer(instance="a").join()
    identities = MemberIdentity("", "a"), MemberIdentity(consumer().join().id), MemberIdentity("x")
    assert remove(client, group, *identities) == [0, 0, ErrorCode.UNKNOWN_MEMBER_ID]
    described = describe_consumers(client, group)
    assert (described.group_state, described.group_epoch, described.assignment_epoch) == (
        "Empty",
        4,
        4,
    )
