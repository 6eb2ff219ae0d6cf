"""What must hold of an assignment, for random members and topics."""

import random

import pytest

from broker.coordinators.groups.consumer.assignors import ASSIGNORS, Subscriber, assign_uniformly

SEEDS = range(150)


def random_case(seed):
    rng = random.Random(seed)
    counts = {bytes([i]): rng.randint(1, 9) for i in range(rng.randint(1, 4))}
    alike = rng.random() < 0.5
    names = [f"m{i}" for i in range(rng.randint(1, 6))]
    owners = {(t, i): rng.choice([*names, None]) for t, n in counts.items() for i in range(n + 1)}
    members = [
        Subscriber(
            name,
            rng.choice([None, f"i{rng.random()}"]),
            {topic for topic in counts if alike or rng.random() < 0.6},
            {partition for partition, owner in owners.items() if owner == name},
        )
        for name in names
    ]
    return members, counts


@pytest.mark.parametrize("name", ASSIGNORS)
def test_each_wanted_partition_goes_to_one_of_its_subscribers(name):
    for seed in SEEDS:
        members, counts = random_case(seed)
        targets = ASSIGNORS[name](members, counts)
        wanted = {(t, i) for m in members for t in m.topic_ids for i in range(counts[t])}
        assert sorted(p for target in targets.values() for p in target) == sorted(wanted), seed
        assert all(topic in m.topic_ids for m in members for topic, _ in targets[m.id]), seed


def test_a_uniform_assignment_is_level_and_stays_put():
    for seed in SEEDS:
        members, counts = random_case(seed)
        targets = assign_uniformly(members, counts)
        for giver in members:
            for taker in members:
                if any(topic in taker.topic_ids for topic, _ in targets[giver.id]):
                    assert len(targets[giver.id]) - len(targets[taker.id]) <= 1, seed
        again = [member._replace(previous=targets[member.id]) for member in members]
        assert assign_uniformly(again, counts) == targets, seed
