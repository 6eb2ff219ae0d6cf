"""Whatever `explain` foretells happens at that moment, and not a millisecond sooner."""

import random

import pytest

from tests.broker.cleanup.rig import DAY, HOUR, MINUTE

KEYS = "abcd"
TOPICS = 10


def random_settings(chance):
    choices = {
        "cleanup.policy": ["delete", "compact", "compact", "compact,delete"],
        "retention.ms": [-1, 5 * HOUR, 20 * HOUR],
        "retention.bytes": [-1, -1, 300],
        "min.cleanable.dirty.ratio": [0.1, 0.6, 1],
        "min.compaction.lag.ms": [0, 2 * HOUR, 4 * HOUR],
        "max.compaction.lag.ms": [6 * HOUR, 2**63 - 1],
        "delete.retention.ms": [HOUR, 8 * HOUR],
        "cordwood.cleanup.on.time": ["true", "false"],
    }
    return {key: chance.choice(values) for key, values in choices.items()}


def write_history(rig, topic, chance):
    for _ in range(chance.randint(1, 4)):
        entries = [chance.choice(KEYS) + chance.choice(["", "=v", "=v"]) for _ in range(3)]
        age = chance.randrange(-50 * MINUTE, 3 * HOUR)
        rig.put(topic, *entries, age=age, roll=chance.random() < 0.6)


async def predictions(rig, topic):
    """Each as its kind, its reason and a test of whether it has come true."""
    log = rig.partition(topic).log

    def record_is_gone(offset):
        return lambda: offset not in rig.stored(topic)

    found = []
    for key in KEYS:
        (partition,) = (await rig.cleanup.explain(topic, key=key.encode())).partitions
        found += [("version", v.fate, record_is_gone(v.offset)) for v in partition.versions]
    for s in partition.segments:
        if s.size:
            found.append(
                ("expiry", s.retention, lambda s=s: log.segments[0].base_offset >= s.end_offset)
            )
        if s.size and s.compaction and s.state != "clean":
            found.append(
                ("round", s.compaction, lambda s=s: (log.cleaner_offset or 0) >= s.end_offset)
            )
        if s.roll and s.roll.due_ms:
            found.append(("roll", s.roll, lambda s=s: log.segments[-1].base_offset > s.base_offset))
    return [entry for entry in found if entry[1].due_ms is not None and entry[1].certain]


@pytest.mark.parametrize("seed", [0, 11, 15])
async def test_each_prediction_comes_true_at_its_time(rig, seed):
    chance, topics = random.Random(seed), [f"topic{number}" for number in range(TOPICS)]
    for topic in topics:
        await rig.create(topic, random_settings(chance))
    for _ in range(2):
        await rig.cleanup.advance_time(chance.randrange(4 * HOUR))
        for topic in topics:
            write_history(rig, topic, chance)

    pending, came_true = [], 0
    for _ in range(2):  # the second time, from where the first predictions ended
        for topic in topics:
            pending += [(topic, *entry) for entry in await predictions(rig, topic)]
        moments = sorted({reason.due_ms for _, _, reason, _ in pending})
        for due_ms in moments[: len(moments) // 2 + 1]:
            for moment in (due_ms - 1, due_ms):
                if moment >= rig.clock.now_ms():
                    await rig.cleanup.advance_time(moment - rig.clock.now_ms())
                    for topic, kind, reason, is_true in pending:
                        config = rig.metadata.image.topics[topic].config
                        assert is_true() == (reason.due_ms <= moment), (kind, reason, config)
            came_true += sum(reason.due_ms == due_ms for _, _, reason, _ in pending)
            pending = [entry for entry in pending if entry[2].due_ms > due_ms]
    await rig.cleanup.advance_time(2 * DAY)
    assert all(is_true() for *_, is_true in pending)
    assert came_true
