"""A pause stops all that deletes by itself."""

import pytest

from harness.waiting import eventually
from protocol.errors import KafkaError
from tests.broker.cleanup.rig import BUSY, COMPACT, DAY, HOUR
from tests.broker.cleanup.test_background import CRAWLING

TOPICS = {
    "old": {"retention.ms": HOUR},
    "keyed": COMPACT,
    "both": {"cleanup.policy": "compact,delete", "retention.ms": HOUR},
    "on-time": {"retention.ms": HOUR, "cordwood.cleanup.on.time": "true"},
}


async def fill(rig):
    for name, config in TOPICS.items():
        await rig.create(name, config)
        rig.put(name, "k=1", age=DAY)
        rig.put(name, "k=2", age=0 if name == "on-time" else DAY, roll=True)


def readable(rig):
    starts = {name: rig.partition(name).log.start_offset for name in TOPICS}
    return [[offset for offset in rig.stored(name) if offset >= starts[name]] for name in TOPICS]


async def test_nothing_goes_until_cleanup_is_resumed_even_after_a_restart(rig):
    await rig.cleanup.pause()
    await fill(rig)
    await rig.alter_broker({"cordwood.disk.budget.bytes": 1})
    await rig.restart()
    await rig.cleanup.catch_up()
    assert readable(rig) == [[0, 1]] * 4
    await rig.alter_broker({"cordwood.disk.budget.bytes": -1})
    await rig.cleanup.resume()
    await eventually(lambda: readable(rig) == [[], [1], [], [1]])


async def test_of_the_commands_only_erase_still_deletes(rig):
    await rig.cleanup.pause()
    await fill(rig)
    for command in (rig.cleanup.expire, rig.cleanup.compact):
        with pytest.raises(KafkaError, match="cleanup resume"):
            await command("both")
    await rig.cleanup.erase("keyed", b"k")
    assert readable(rig) == [[0, 1], [], [0, 1], [0, 1]]


async def test_a_round_under_way_is_given_up(start, events):
    rig = await start(BUSY | CRAWLING)
    await rig.create("keyed", COMPACT)
    rig.put("keyed", "k=1", "k=" + "x" * 5000, roll=True)
    await eventually(lambda: rig.cleanup._compaction._under_way)
    await rig.cleanup.pause()
    await rig.alter_broker({"log.cleaner.io.max.bytes.per.second": 10**9})
    await rig.cleanup.catch_up()
    assert rig.stored("keyed") == [0, 1] and not events("partition uncleanable")
    await rig.cleanup.resume()
    await eventually(lambda: rig.stored("keyed") == [1])


async def test_an_explanation_shows_what_resuming_would_do_and_predicts_nothing(rig):
    await rig.cleanup.pause()
    await fill(rig)
    old, keyed = await rig.cleanup.explain("old"), await rig.cleanup.explain("keyed", key=b"k")
    assert old.paused.cause == "requested" and old.would_free_bytes == rig.partition("old").log.size
    reasons = (
        old.partitions[0].segments[0].retention,
        keyed.partitions[0].segments[0].compaction,
        keyed.partitions[0].versions[0].fate,
    )
    assert [(each.code, each.due_ms) for each in reasons] == [("paused", None)] * 3
