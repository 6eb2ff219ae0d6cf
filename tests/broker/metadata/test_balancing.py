import random
from collections import Counter

import pytest

from broker.metadata.balancing import Planner
from broker.metadata.placement import spread


def random_layout(draw, racks):
    return {
        (topic, index): tuple(draw.sample(sorted(racks), factor))
        for topic, factor in zip("abcdef", draw.choices([1, 2, 3], k=6), strict=True)
        for index in range(draw.randint(1, 20))
    }


def gap(counts, brokers):
    return max(counts[each] for each in brokers) - min(counts[each] for each in brokers)


def copies(layout, plan):
    return sum(len(set(new) - set(layout[place])) for place, new in plan.items())


@pytest.mark.parametrize("seed", range(30))
def test_rebalancing_evens_each_topic_and_then_has_nothing_to_do(seed):
    draw, racks = random.Random(seed), dict.fromkeys(range(5))
    layout = random_layout(draw, range(draw.choice([3, 5])))
    after = layout | Planner(layout, racks).rebalance()
    assert all(len(set(after[place])) == len(old) for place, old in layout.items())
    for topic in "abcdef":
        held = Counter(b for (t, _), replicas in after.items() if t == topic for b in replicas)
        assert gap(held, racks) <= 1
    assert gap(Counter(b for replicas in after.values() for b in replicas), racks) <= 1
    assert gap(Counter(replicas[0] for replicas in after.values()), racks) <= 3
    assert Planner(after, racks).rebalance() == {}


def test_a_new_broker_is_given_its_share_and_no_more_is_copied():
    layout = {("t", i): r for i, r in enumerate(spread(dict.fromkeys([1, 2, 3]), range(12), 3))}
    plan = Planner(layout, dict.fromkeys([1, 2, 3, 4])).rebalance()
    assert copies(layout, plan) == 9
    assert set(Counter(replicas[0] for replicas in (layout | plan).values()).values()) == {3}


@pytest.mark.parametrize("seed", range(10))
def test_racks_come_before_evenness(seed):
    racks = {1: "a", 2: "a", 3: "a", 4: "b", 5: "c"}
    layout = random_layout(random.Random(seed), racks)
    after = layout | Planner(layout, racks).rebalance()
    del racks[1]
    drained = after | Planner(after, racks).drain(1)
    for each in (after, drained):
        assert all(len({racks.get(b, "a") for b in held}) == len(held) for held in each.values())


@pytest.mark.parametrize("seed", range(10))
def test_draining_copies_only_what_that_broker_held(seed):
    layout = random_layout(random.Random(seed), range(5))
    plan = Planner(layout, dict.fromkeys(range(1, 5))).drain(0)
    assert plan.keys() == {place for place, replicas in layout.items() if 0 in replicas}
    assert copies(layout, plan) == len(plan)
    assert all(0 not in new and len(set(new)) == len(layout[at]) for at, new in plan.items())


def test_a_smaller_factor_drops_first_what_is_out_of_sync():
    layout = {("t", 0): (1, 2, 3), ("t", 1): (2, 3, 1), ("other", 0): (1, 2, 3)}
    in_sync = {("t", 0): [3], ("t", 1): [1, 2, 3]}
    plan = Planner(layout, dict.fromkeys([1, 2, 3])).resize("t", 1, in_sync)
    assert plan == {("t", 0): (3,), ("t", 1): (2,)}


def test_a_larger_factor_keeps_the_leaders_and_takes_another_rack():
    layout = {("t", 0): (1,), ("t", 1): (3,)}
    plan = Planner(layout, {1: "a", 2: "a", 3: "b"}).resize("t", 2, {})
    assert plan == {("t", 0): (1, 3), ("t", 1): (3, 2)}
