"""A group moves between the two protocols, empty or with members."""

import pytest

from harness.client import succeeded
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from tests.blackbox.groups.members import (
    Classic,
    Consumer,
    assigned,
    assignment,
    converge,
    describe,
    describe_consumers,
    listed,
    offsets,
    subscription,
)


@pytest.fixture
def topic(create_topic):
    return create_topic(4)


def rejoin(member, topic, owned):
    """One round of a cooperative member. Returns the partitions that it is given."""
    member.protocols = {"range": subscription(topic, owned={topic: owned})}
    assert succeeded(member.join()).leader == ""
    return assigned(succeeded(member.sync()).assignment).get(topic, [])


def test_an_empty_group_takes_either_protocol_and_keeps_its_offsets(client, group, topic):
    for offset in 1, 2:
        old = Classic(client, group, topic).settle_alone()
        assert not old.commit(topic, offset) and not old.leave()
        wait_until(lambda: listed(client)[group] == ("classic", "Empty"))
        succeeded(Consumer(client, group, topic).join().leave())
        assert listed(client)[group] == ("consumer", "Empty")
        assert offsets(client, group) == {(topic, 0): offset}


def test_a_live_group_goes_up_and_comes_down_again(client, group, topic):
    old = Classic(client, group, topic).settle_alone(assignment({topic: [0, 1, 2, 3]}))
    new = Consumer(client, group, topic).join()
    assert (new.epoch, new.partitions) == (2, [])
    types = {m.member_id: m.member_type for m in describe_consumers(client, group).members}
    assert types == {old.id: 0, new.id: 1}

    assert old.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert old.commit(topic, 7) == ErrorCode.NONE
    kept = rejoin(old, topic, [0, 1, 2, 3])
    assert (len(kept), old.generation) == (2, 1)
    assert new.beat().assignment is None
    assert old.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert (rejoin(old, topic, kept), old.generation) == (kept, 2)
    new.beat()
    assert sorted(kept + new.partitions) == [0, 1, 2, 3]
    assert old.heartbeat() == ErrorCode.NONE

    new.leave()
    assert listed(client)[group] == ("classic", "PreparingRebalance")
    assert old.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    reply = succeeded(old.join())
    assert (reply.leader, reply.generation_id) == (old.id, 3)
    assert offsets(client, group) == {(topic, 0): 7}


def test_an_upgrade_sends_parked_members_round_again(client, connect, group, topic):
    old, parked = Classic(client, group, topic).settle_alone(), Classic(connect(), group, topic)
    parked.send_join()
    old.hear(ErrorCode.REBALANCE_IN_PROGRESS)
    Consumer(client, group, topic).join()
    assert parked.joined().error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert rejoin(parked, topic, [])


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ({"protocol_type": "connect"}, b""),
        ({"protocols": {"range": b"\0\1junk"}}, b""),
        ({}, assignment({}, user_data=b"state of a custom assignor")),
    ],
)
def test_a_group_that_would_lose_something_stays_classic(client, group, topic, options, data):
    old = Classic(client, group, topic, **options).settle_alone(data)
    assert Consumer(client, group, topic).try_join().error_code == ErrorCode.GROUP_ID_NOT_FOUND
    assert old.heartbeat() == ErrorCode.NONE
    assert describe_consumers(client, group).error_code == ErrorCode.GROUP_ID_NOT_FOUND


def test_a_classic_member_joins_a_consumer_group(client, group, topic):
    new, old = Consumer(client, group, topic).join(), Classic(client, group, topic)
    assert rejoin(old, topic, []) == []
    assert old.heartbeat() == ErrorCode.NONE
    new.beat(), new.acknowledge()
    assert old.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert sorted(rejoin(old, topic, []) + new.partitions) == [0, 1, 2, 3]

    for options in {"protocol_type": "connect"}, {"protocols": {"other": subscription(topic)}}:
        misfit = Classic(client, group, topic, **options)
        assert misfit.join(3).error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    old.generation += 1
    assert old.heartbeat() == old.commit(topic, 1) == ErrorCode.ILLEGAL_GENERATION
    assert old.leave() == ErrorCode.NONE
    converge(new)
    assert new.partitions == [0, 1, 2, 3]


def test_a_static_member_changes_its_protocol_without_losing_its_partitions(client, group, topic):
    everything = {topic: [0, 1, 2, 3]}
    Classic(client, group, topic, instance="a").settle_alone(assignment(everything))
    new = Consumer(client, group, topic, instance="a").join()
    assert new.partitions == [0, 1, 2, 3]
    new.leave(-2)
    old = Classic(client, group, topic, instance="a")
    succeeded(old.join())
    assert describe(client, group).group_state == "Stable"
    assert assigned(old.sync().assignment) == everything
