"""The classic protocol, request by request."""

import pytest

from harness.client import succeeded
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.join_group import JoinGroupResponse
from protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from tests.blackbox.groups.members import Classic, describe, listed, remove, settle, subscription


@pytest.fixture
def member(connect, group):
    return lambda **options: Classic(connect(), group, "a-topic", **options)


@pytest.mark.parametrize("version", range(10))
def test_the_first_member_leads(member, version):
    first = member(protocol_type="connect", protocols={"sessioned": b"opaque"})
    reply = succeeded(first.join(version))
    assert (reply.generation_id, reply.leader, reply.protocol_name) == (1, first.id, "sessioned")
    assert [(each.member_id, each.metadata) for each in reply.members] == [(first.id, b"opaque")]
    assert first.id.startswith("tests-")
    assert succeeded(first.sync({first.id: b"work"}, min(version, 5))).assignment == b"work"
    assert first.heartbeat() == ErrorCode.NONE


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"session_timeout_ms": 9}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"session_timeout_ms": 1_800_001}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"protocols": {}}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocol_type": ""}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
    ],
)
def test_a_join_that_makes_no_sense_is_refused(member, options, code):
    first = member(**options)
    assert first.client.call(first.join_request(), 9) == JoinGroupResponse(0, code, -1, None, None)
    assert first.client.call(first.join_request(), 5) == JoinGroupResponse(0, code, -1, None, "")


def test_a_group_needs_a_name(client):
    nameless = Classic(client, "")
    nameless.protocol = "range"
    assert nameless.join(3).error_code == ErrorCode.INVALID_GROUP_ID
    assert nameless.sync().error_code == nameless.heartbeat() == ErrorCode.INVALID_GROUP_ID
    assert client.call(LeaveGroupRequest()).error_code == ErrorCode.INVALID_GROUP_ID


@pytest.mark.parametrize("exists", [False, True])
def test_a_stranger_is_unknown(member, exists):
    if exists:
        member().settle_alone()
    stranger = member()
    stranger.id, stranger.generation, stranger.protocol = "stranger", 1, "range"
    refused = stranger.join()
    assert (refused.error_code, refused.member_id) == (ErrorCode.UNKNOWN_MEMBER_ID, "stranger")
    assert stranger.sync().error_code == ErrorCode.UNKNOWN_MEMBER_ID
    assert stranger.heartbeat() == stranger.leave() == ErrorCode.UNKNOWN_MEMBER_ID
    old_style = LeaveGroupRequest(stranger.group, "stranger")
    assert stranger.client.call(old_style, 1).error_code == ErrorCode.UNKNOWN_MEMBER_ID


def test_a_rebalance_from_start_to_end(member, client, group, topic):
    leader, follower = member().settle_alone(), member()
    follower.send_join()
    leader.hear(ErrorCode.REBALANCE_IN_PROGRESS)
    assert describe(client, group).group_state == "PreparingRebalance"
    assert leader.sync().error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert leader.commit(topic, 1) == ErrorCode.NONE

    assert {each.member_id for each in leader.join().members} == {leader.id, follower.id}
    reply = follower.joined()
    assert (reply.generation_id, reply.leader, reply.members) == (2, leader.id, [])
    assert describe(client, group).group_state == "CompletingRebalance"
    assert leader.heartbeat() == ErrorCode.NONE
    assert leader.commit(topic, 2) == ErrorCode.REBALANCE_IN_PROGRESS

    follower.send_sync()
    assert leader.sync({follower.id: b"all", "nobody": b"none"}).assignment == b""
    reply = follower.synced()
    assert (reply.assignment, reply.protocol_type, reply.protocol_name) == (
        b"all",
        "consumer",
        "range",
    )
    assert listed(client)[group] == ("classic", "Stable")


def test_an_old_generation_is_fenced(member, topic):
    leader, _ = settle(member(), member())
    leader.generation -= 1
    assert leader.heartbeat() == leader.commit(topic, 1) == ErrorCode.ILLEGAL_GENERATION
    assert leader.sync().error_code == ErrorCode.ILLEGAL_GENERATION


def test_members_settle_on_a_protocol_that_all_know(member):
    leader, follower = settle(
        member(protocols={"new": b"", "old": b""}), member(protocols={"other": b"", "old": b""})
    )
    assert leader.protocol == follower.protocol == "old"
    for misfit in member(protocols={"new": b""}), member(protocols={"old": b""}, protocol_type="x"):
        assert misfit.join(3).error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    for claim in {"protocol_name": "new"}, {"protocol_type": "x"}, {"protocol_name": None}:
        assert leader.sync(**claim).error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL


def test_only_a_leader_or_a_change_starts_a_rebalance(member):
    leader, follower = settle(member(), member())
    assert follower.join().generation_id == 2
    assert leader.heartbeat() == ErrorCode.NONE

    leader.send_join()
    follower.hear(ErrorCode.REBALANCE_IN_PROGRESS)
    assert follower.join().generation_id == leader.joined().generation_id == 3
    succeeded(leader.sync())

    follower.protocols = {"range": b"changed"}
    follower.send_join()
    leader.hear(ErrorCode.REBALANCE_IN_PROGRESS)


def test_a_follower_takes_over_from_a_leader_that_leaves(member, client, group):
    leader, follower = settle(member(), member())
    assert leader.leave() == ErrorCode.NONE
    assert follower.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert follower.join().leader == follower.id
    assert follower.leave() == ErrorCode.NONE
    wait_until(lambda: describe(client, group).group_state == "Empty")
    assert member().join().generation_id == 5


def test_a_newcomer_cuts_a_sync_short(member):
    leader, follower = settle(member(), member())
    leader.send_join()
    follower.hear(ErrorCode.REBALANCE_IN_PROGRESS)
    follower.join(), leader.joined()
    follower.send_sync()
    member().send_join()
    assert follower.synced().error_code == ErrorCode.REBALANCE_IN_PROGRESS


def test_a_silent_member_is_dropped(member):
    leader, silent = member().settle_alone(), member(session_timeout_ms=100)
    silent.send_join()
    leader.hear(ErrorCode.REBALANCE_IN_PROGRESS)
    assert len(leader.join().members) == 2
    leader.hear(ErrorCode.REBALANCE_IN_PROGRESS)
    assert [each.member_id for each in leader.join().members] == [leader.id]


def test_a_member_that_does_not_rejoin_in_time_is_dropped(member):
    slow = member(rebalance_timeout_ms=300).settle_alone()
    newcomer = member(rebalance_timeout_ms=300)
    assert [each.member_id for each in newcomer.join().members] == [newcomer.id]
    assert slow.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID


def test_a_member_that_never_syncs_is_dropped(member):
    lazy = member(rebalance_timeout_ms=100)
    succeeded(lazy.join())
    lazy.hear(ErrorCode.UNKNOWN_MEMBER_ID)


def test_a_static_follower_returns_without_a_rebalance(member, topic):
    leader, before = settle(member(), member(instance="b"))
    after = member(instance="b")
    reply = succeeded(after.join())
    assert (reply.generation_id, reply.leader) == (2, leader.id)
    assert after.id != before.id and after.id.startswith("b-")
    assert after.sync().assignment == b"follower"
    assert leader.heartbeat() == ErrorCode.NONE
    assert before.heartbeat() == before.commit(topic, 1) == ErrorCode.FENCED_INSTANCE_ID
    assert before.join().error_code == before.leave() == ErrorCode.FENCED_INSTANCE_ID


def test_a_static_leader_that_returns_is_kept_from_assigning(member):
    settle(member(instance="a"), member())
    second = member(instance="a")
    reply = second.join(9)
    assert (reply.leader, reply.skip_assignment, len(reply.members)) == (second.id, True, 2)
    third = member(instance="a")
    reply = third.join(8)
    assert (reply.leader, reply.members) == (second.id, [])
    assert third.sync().assignment == b"leader"


@pytest.mark.cordwood_only("Kafka 4.4 hands it the assignment for its old topics")
@pytest.mark.parametrize("instance", ["leader", "follower"])
@pytest.mark.parametrize("topics", ["abc", "a", "ac"])
def test_a_static_member_that_returns_with_other_topics_causes_a_rebalance(
    connect, group, instance, topics
):
    def static(name, names):
        return Classic(connect(), group, *names, instance=name)

    members = settle(static("leader", "ab"), static("follower", "ab"))
    (stayer,) = (each for each in members if each.instance != instance)
    assert static(instance, "ba").join().generation_id == 2
    after = static(instance, topics)
    after.send_join()
    stayer.hear(ErrorCode.REBALANCE_IN_PROGRESS)
    replies = succeeded(stayer.join()), succeeded(after.joined())
    told = {each.member_id: each.metadata for reply in replies for each in reply.members}
    assert (after.generation, told[after.id]) == (3, subscription(*topics))


def test_an_operator_removes_a_static_member(member, client, group):
    leader, _ = settle(member(), member(instance="b"))
    codes = remove(client, group, MemberIdentity("", "b"), MemberIdentity("", "c"))
    assert codes == [ErrorCode.NONE, ErrorCode.UNKNOWN_MEMBER_ID]
    assert leader.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS


def test_a_stable_group_is_described_in_full(member, client, group):
    only = member(instance="a", protocols={"range": b"meta"}).settle_alone(b"work")
    described = succeeded(describe(client, group))
    assert (described.protocol_type, described.protocol_data) == ("consumer", "range")
    (entry,) = described.members
    assert (entry.member_id, entry.group_instance_id) == (only.id, "a")
    assert (entry.client_id, entry.client_host) == ("tests", "/127.0.0.1")
    assert (entry.member_metadata, entry.member_assignment) == (b"meta", b"work")


def test_an_unknown_group_is_dead(client, group):
    old, new = describe(client, group, 5), describe(client, group, 6)
    assert (old.error_code, old.group_state) == (ErrorCode.NONE, "Dead")
    assert (new.error_code, new.group_state) == (ErrorCode.GROUP_ID_NOT_FOUND, "Dead")


def test_groups_are_listed_by_state_and_type(member, client, group):
    member().settle_alone()
    assert group in listed(client, states_filter=["Empty", " sTABLE "], types_filter=["Classic"])
    assert group not in listed(client, states_filter=["Empty"])
    assert group not in listed(client, types_filter=["consumer", "nonsense"])
