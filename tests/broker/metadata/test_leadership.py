"""The decisions about leaders and in-sync sets, under seeded random schedules."""

from random import Random

import pytest
from msgspec.structs import replace

from broker.metadata import leadership, placement
from broker.metadata.leadership import Conditions, Position
from broker.metadata.topics import NO_LEADER, PartitionState
from broker.replicas.followers import Followers
from tests.broker.metadata.simulation import Simulation

SEEDS = [*range(120), 4286, 4899, 19356]  # the last have found faults
WEIGHTS = {
    "hear": 30, "write": 20, "fetch": 40, "propose": 10, "land": 6, "settle": 8, "register": 6,
    "administer": 1, "lose_lease": 1,
}  # fmt: skip
HEALTHY = PartitionState((1, 2, 3), (1, 2, 3), 1, 0)


def simulate(seed, crashes=0.7, syncs=False):
    weights = WEIGHTS | {"crash": crashes}
    random = Random(seed)
    world = Simulation(random, syncs)
    for step in random.choices(list(weights), list(weights.values()), k=600):
        node = random.randint(1, 4)
        if world.replicas[node].running or step in ("land", "settle", "lose_lease"):
            getattr(world, step)(node)
        elif random.random() < 0.1:
            world.restart(node)
        world.check()
    return world


def heal(world):
    for _ in range(40):
        for node, replica in world.replicas.items():
            if not replica.running:
                world.restart(node)
            for step in (world.register, world.hear, world.fetch, world.land, world.settle):
                step(node)
            world.propose(node, impatience=0)
            world.check()


def committed_after_healing(seed, crashes, syncs):
    print("seed", seed)
    heal(world := simulate(seed, crashes, syncs))
    state = world.state
    assert set(state.in_sync) == set(state.replicas) and not state.adding + state.removing
    assert all(world.replicas[node].log == world.committed for node in state.replicas)
    return len(world.committed)


@pytest.mark.parametrize("syncs", [True, False])
@pytest.mark.parametrize(("crashes", "least_committed"), [(0.7, 10), (3, 5)])
def test_nothing_committed_is_lost_and_a_healed_cluster_converges(crashes, least_committed, syncs):
    committed = sum(committed_after_healing(seed, crashes, syncs) for seed in SEEDS)
    assert committed > least_committed * len(SEEDS)


@pytest.mark.parametrize(
    ("owner", "name", "bug"),
    [
        (Followers, "propose", lambda self, replicas: None),
        (Followers, "may_join", lambda self, replica, high_watermark: True),
        (leadership, "distrust", lambda state, *_: state),
    ],
    ids=["ignores a pending change", "adds a lagging replica", "trusts a crashed replica"],
)
def test_the_simulation_notices_a_planted_bug(monkeypatch, owner, name, bug):
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises(AssertionError):  # noqa: PT012
        for seed in SEEDS:
            simulate(seed)


def test_the_last_to_leave_are_waited_for_even_if_another_replica_is_back():
    state = leadership.settle(HEALTHY, Conditions({1, 2}, min_in_sync=2))
    state = leadership.settle(state, Conditions({3}, min_in_sync=2))
    assert (state.leader, state.eligible) == (NO_LEADER, (1, 2))
    assert leadership.settle(state, Conditions({3}, min_in_sync=2)) is state
    assert (
        leadership.settle(
            state, Conditions({3}, unclean=True, positions={3: Position(0, 1)})
        ).leader
        == 3
    )
    assert leadership.settle(state, Conditions({2, 3}, min_in_sync=2)).in_sync == (2,)


def test_among_suspects_the_later_epoch_beats_the_longer_log():
    state = replace(HEALTHY, leader=NO_LEADER, in_sync=(), suspect=(1, 2))
    positions = {1: Position(4, 90)}
    assert leadership.settle(state, Conditions({1, 2, 3}, positions=positions)) is state
    positions |= {2: Position(5, 80), 3: Position(6, 99)}
    assert leadership.settle(state, Conditions({1, 2, 3}, positions=positions)).leader == 2


def test_the_other_suspects_lead_if_the_elected_one_loses_its_disk_before_they_rejoin():
    state = replace(HEALTHY, leader=NO_LEADER, in_sync=(), suspect=(1, 2, 3))
    positions = {1: Position(0, 9), 2: Position(0, 7), 3: Position(0, 8)}
    conditions = Conditions({1, 2, 3}, min_in_sync=2, positions=positions)
    state = leadership.settle(state, conditions)
    assert state.leader == 1
    assert not leadership.with_followers(state, {2}, set(), 2).suspect
    state = leadership.distrust(state, 1, conditions, emptied=True)
    assert leadership.settle(state, conditions).leader == 3


def test_a_suspect_that_is_leaving_is_waited_for():
    state = replace(HEALTHY, leader=NO_LEADER, in_sync=(), suspect=(1, 2))
    conditions = Conditions(
        {1, 2}, leaving={1}, positions={1: Position(0, 100), 2: Position(0, 60)}
    )
    assert leadership.settle(state, conditions) is state


def test_an_unclean_election_passes_over_a_replica_that_reports_nothing():
    state = replace(HEALTHY, leader=NO_LEADER, in_sync=(), suspect=(1,))
    conditions = Conditions({1, 2, 3}, unclean=True, positions={3: Position(0, 5)})
    assert leadership.settle(state, conditions).leader == 3


def test_a_cancelled_move_keeps_a_new_replica_until_enough_old_ones_are_in_sync():
    conditions = Conditions({1, 2, 3, 4, 5}, min_in_sync=2)
    moving = replace(leadership.reassign(HEALTHY, (1, 4, 5), conditions), in_sync=(1, 4))
    state = leadership.cancel_reassignment(moving, conditions)
    assert (state.replicas, state.in_sync, state.removing) == ((1, 2, 3, 4), (1, 4), (4,))
    state = leadership.settle(leadership.with_followers(state, {2}, set(), 2), conditions)
    assert (state.replicas, state.in_sync, state.removing) == ((1, 2, 3), (1, 2), ())


def test_adding_replicas_does_not_stop_writes():
    alone = PartitionState((1,), (1,), 1, 0)
    growing = leadership.reassign(alone, (1, 2, 3), Conditions({1, 2, 3}, min_in_sync=2))
    assert Followers(growing, 0).replicated(7, growing.quorum(2)) == 7


def test_a_follower_that_left_the_in_sync_set_must_fetch_again_to_return():
    followers = Followers(HEALTHY, 0)
    followers.fetched(2, 0, 0, 10)
    followers.adopt(leadership.distrust(HEALTHY, 2, Conditions({1, 2, 3}), emptied=False))
    assert not followers.may_join(2, 10)


def test_a_leaving_broker_keeps_only_what_nobody_else_can_lead():
    conditions = Conditions({1, 2, 3}, leaving={1})
    assert leadership.settle(HEALTHY, conditions).leader == 2
    alone = replace(HEALTHY, in_sync=(1,))
    assert leadership.settle(alone, conditions) is alone


def test_leaders_and_replicas_are_spread_evenly():
    racks = {1: "a", 2: "a", 3: "b", 4: "b", 5: "c", 6: "c"}
    assignment = placement.spread(racks, range(12), 3)
    assert all({racks[node] for node in replicas} == set("abc") for replicas in assignment)
    assert sorted(replicas[0] for replicas in assignment) == sorted([*racks] * 2)
    assert sorted(sum(assignment, ())) == sorted([*racks] * 6)
