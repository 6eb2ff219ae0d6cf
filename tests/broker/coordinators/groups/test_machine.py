"""Scripts for what a client cannot bring about, or only by waiting."""

import pytest

from broker.coordinators.groups.consumer.heartbeat import heartbeat
from broker.coordinators.groups.overview import MemberOverview, overview_of
from broker.coordinators.groups.records import (
    OffsetKey,
    OffsetValue,
    encode_bare_offset,
    encode_key,
    encode_value,
)
from broker.coordinators.groups.table import Caller
from broker.coordinators.runtime.machine import Change
from protocol.errors import ErrorCode
from protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from tests.broker.coordinators.groups.clients import (
    REBALANCE_MS,
    SESSION_MS,
    ClassicClient,
    ConsumerClient,
)
from tests.broker.coordinators.groups.rig import GROUP, WEEK_MS, Rig

KINDS = pytest.mark.parametrize("kind", [ClassicClient, ConsumerClient])


@pytest.fixture
def rig():
    return Rig()


def settled(kind, rig, **options):
    return kind(rig, **options).act().act()


def test_a_new_group_waits_for_as_long_as_members_keep_coming():
    rig = Rig(group_initial_rebalance_delay_ms=3000)
    first = ClassicClient(rig).act()
    rig.advance(2999)
    ClassicClient(rig).act()
    rig.advance(3000)
    assert first.answers == []
    rig.advance(1)
    assert len(first.answers[0].members) == 2


def test_a_parked_member_outlives_its_session(rig):
    parked, slow = settled(ClassicClient, rig), ClassicClient(rig).act()
    parked.act().act().act(), slow.act().act()
    assert rig.group.state == "Stable"
    parked.rejoin()
    for _ in range(3):
        rig.commit(1, epoch=slow.epoch, member_id=slow.id)  # which counts as a heartbeat
        assert parked.answers == []
        rig.advance(REBALANCE_MS // 3)
    assert [member.member_id for member in parked.answers[0].members] == [parked.id]


def test_an_id_that_is_never_used_holds_up_a_rebalance_for_one_session(rig):
    ClassicClient(rig, version=4).act()
    only = settled(ClassicClient, rig)
    second = ClassicClient(rig).act()
    only.act().act()
    rig.advance(SESSION_MS - 1)
    assert second.answers == []
    rig.advance(1)
    assert second.answers[0].generation_id == 2


@KINDS
def test_a_restart_gives_each_member_a_whole_session(kind):
    rig = Rig(group_consumer_session_timeout_ms=SESSION_MS, group_consumer_min_session_timeout_ms=1)
    settled(kind, rig)
    rig.advance(SESSION_MS - 1)
    rig.restart()
    rig.advance(SESSION_MS - 1)
    assert rig.group.state == "Stable"
    rig.advance(1)
    assert rig.group.state == "Empty"
    assert rig.machine.next_deadline() is None


def test_a_group_shrinks_to_a_lowered_limit(rig):
    members = [settled(ClassicClient, rig), ClassicClient(rig)]
    for member in members * 6:
        member.act()
    assert len(rig.group.members) == 2
    rig.configure(group_max_size=1)
    rig.restart()
    for member in members * 2:
        member.act()
    assert members[1].errors[-1] == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert list(rig.group.members) == [members[0].id]


def test_nobody_works_in_a_generation_that_was_not_stored(rig):
    member = ClassicClient(rig).act()
    rig.disk_is_full = True
    assert member.act().errors == [ErrorCode.COORDINATOR_NOT_AVAILABLE] and not member.owned
    assert rig.group.state == "PreparingRebalance"
    rig.disk_is_full = False
    assert len(member.act().act().owned) == 4


def test_a_timeout_that_cannot_be_stored_is_tried_again(rig):
    settled(ConsumerClient, rig)
    rig.disk_is_full = True
    rig.advance(45_000)
    assert rig.group.state == "Stable"
    rig.disk_is_full = False
    rig.advance(45_000)
    assert rig.group.state == "Empty"


@KINDS
def test_heartbeats_write_nothing(rig, kind):
    member = settled(kind, rig)
    before = len(rig.log)
    for _ in range(50):
        rig.advance(3000)
        rig.set_topic("unrelated", 1)
        member.act()
    assert (len(rig.log), member.errors) == (before, [])


@KINDS
def test_only_offsets_that_no_member_needs_expire(rig, kind):
    rig.set_topic("u", 1)
    rig.commit(1, "t"), rig.commit(2, "u")
    settled(kind, rig)
    rig.sweep(WEEK_MS - 1)
    assert rig.offsets() == {"t": 1, "u": 2}
    rig.sweep(1)
    assert rig.offsets() == {"t": 1}


def test_a_classic_groups_offsets_age_from_when_it_was_left(rig):
    rig.commit(1)
    member = settled(ClassicClient, rig)
    rig.sweep(2 * WEEK_MS)
    member.leave()
    rig.restart()
    rig.sweep(WEEK_MS - 1)
    assert rig.offsets() == {"t": 1}
    rig.sweep(1)
    assert rig.offsets() == {} and rig.group is None


def test_an_open_transaction_keeps_an_offset_and_its_group(rig):
    rig.commit(1), rig.commit(2, producer_id=7)
    rig.sweep(WEEK_MS)
    assert rig.offsets() == {"t": 1}
    rig.end_transaction(7, committed=False)
    rig.sweep()
    assert rig.group is None


def test_an_offset_does_not_pass_to_a_new_topic_of_the_same_name(rig):
    rig.commit(1)
    rig.set_topic("t", 0), rig.set_topic("t", 4)
    rig.restart()
    assert rig.offsets() == {}
    (tombstone,) = rig.machine.orphaned_offsets()
    assert tombstone == Change(encode_key(OffsetKey(GROUP, "t", 0)), None)
    rig.commit(2, producer_id=7)
    rig.sweep()
    rig.end_transaction(7, committed=True)
    assert rig.offsets() == {"t": 2}


@KINDS
async def test_the_overview_is_the_same_for_both_protocols(rig, kind):
    member = settled(kind, rig, instance="a")
    rig.commit(5, epoch=member.epoch, member_id=member.id)
    (group,) = await overview_of([rig.table], None)
    assert (group.id, group.state, group.protocol_type) == (GROUP, "Stable", "consumer")
    assert group.members == [
        MemberOverview(member.id, "a", "client", "127.0.0.1", {"t": [0, 1, 2, 3]})
    ]
    assert [(each.topic, each.partition, each.offset) for each in group.offsets] == [("t", 0, 5)]


def test_records_in_unknown_formats_are_passed_over(rig):
    rig.commit(1)
    key = encode_key(OffsetKey(GROUP, "t", 0))
    rig.write([Change(key, b"\0\x63new"), Change(b"\0\x0ashare", b"\0\0"), Change(b"\0\2\0", b"")])
    assert rig.offsets() == {"t": 1}
    rig.restart()
    assert rig.offsets() == {"t": 1}


def test_the_shortcut_encodes_an_offset_as_the_codec_does():
    topic_id = bytes(range(16))
    value = OffsetValue(2**62, -1, "", 1_700_000_000_000, topic_id=topic_id)
    assert encode_bare_offset(2**62, -1, 1_700_000_000_000, topic_id) == encode_value(value)


def test_a_match_that_was_overtaken_is_made_again(rig):
    member = ConsumerClient(rig, (), pattern="u").act()
    outdated = rig.image.revision
    rig.set_topic("u", 1)
    assert member.act().act().owned == {("u", 0)}
    late = ConsumerGroupHeartbeatRequest(GROUP, member.id, member.epoch)
    rig.run(lambda step: heartbeat(step, late, Caller("", "", 1), {"u": frozenset()}, outdated))
    assert member.act().act().owned == {("u", 0)}


def test_a_name_too_long_for_its_record_leaves_nothing_behind(rig):
    protocols = [JoinGroupRequestProtocol("range")]
    request = JoinGroupRequest("é" * 20_000, SESSION_MS, 0, "", None, "consumer", protocols)
    assert rig.join(request)[0].error_code == ErrorCode.UNKNOWN_SERVER_ERROR
    assert rig.table.groups == {}
