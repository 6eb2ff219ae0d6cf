import asyncio
import weakref

from broker.replicas.volume import Volume
from harness.waiting import eventually
from tests.broker.cleanup.rig import BUSY, COMPACT, DAY, HOUR, MINUTE
from tests.storage.rig import overwrite

ON_TIME = {"cordwood.cleanup.on.time": "true"}
CRAWLING = {"log.cleaner.io.max.bytes.per.second": 1}


async def test_the_timers_expire_and_compact_and_say_why(start, events):
    rig = await start(BUSY)
    await rig.create("old", {"retention.ms": HOUR})
    await rig.create("keyed", COMPACT)
    rig.put("old", "k=v", age=DAY)
    size = rig.partition("old").log.size
    rig.put("keyed", "k=1", "k=2", roll=True)
    (deleted,) = await eventually(lambda: events("segments deleted"))
    (cleaned,) = await eventually(lambda: events("log cleaned"))
    assert (deleted["partition"], deleted["reason"]) == ("old-0", "retention.ms")
    assert (cleaned["partition"], cleaned["reason"]) == ("keyed-0", "min.cleanable.dirty.ratio")
    assert (deleted["bytes"], rig.stored("old"), rig.stored("keyed")) == (size, [], [1])
    statistics = rig.cleanup.statistics()
    assert statistics.reclaimed_bytes["retention"] == size
    freed = cleaned["bytes_before"] - cleaned["bytes_after"]
    assert statistics.reclaimed_bytes["compaction"] == freed > 0
    assert statistics.deleted_bytes == size + cleaned["bytes_before"]
    checkpoint = rig.path / "cleaner-offset-checkpoint"
    await eventually(lambda: checkpoint.exists() and "keyed 0 2" in checkpoint.read_text())


async def test_the_dirtiest_log_is_cleaned_first(rig, events):
    for name, dirty in (("half", 1), ("most", 8), ("more", 3)):
        await rig.create(name, COMPACT | {"min.cleanable.dirty.ratio": 0.1})
        rig.put(name, "k=v", roll=True)
        rig.partition(name).log.cleaner_offset = 1
        for _ in range(dirty):
            rig.put(name, "k=v", roll=True)
    await rig.cleanup.catch_up()
    assert [entry["partition"] for entry in events("log cleaned")] == ["most-0", "more-0", "half-0"]


async def test_a_cleaner_that_is_off_leaves_retention_on(start):
    rig = await start({"log.cleaner.enable": "false"})
    await rig.create("both", {"cleanup.policy": "compact,delete", "retention.ms": HOUR})
    rig.put("both", "a=1", age=DAY, roll=True)
    rig.put("both", "k=1", "k=2", roll=True)
    await rig.cleanup.catch_up()
    assert rig.stored("both") == [1, 2]


async def test_a_damaged_log_is_reported_and_retried_while_all_else_goes_on(
    start, events, monkeypatch
):
    monkeypatch.setattr("broker.cleanup.compaction.FIRST_RETRY_SECONDS", 0.01)
    rig = await start(BUSY)
    for name in ("damaged", "sound"):
        await rig.create(name, {"cleanup.policy": "compact,delete", "retention.ms": HOUR})
    for name in ("damaged", "sound"):
        rig.put(name, "k=1", "k=2", roll=True)
    overwrite(rig.partition("damaged").log.segments[0].file.path, 66, b"?")
    await eventually(lambda: len(events("partition uncleanable")) >= 2 and events("log cleaned"))
    assert "damaged at byte 0" in rig.cleanup.statistics().uncleanable["damaged-0"]
    (explained,) = (await rig.cleanup.explain("damaged")).partitions
    assert explained.segments[0].compaction.code == "uncleanable"

    await rig.cleanup.advance_time(DAY)
    await eventually(lambda: not rig.cleanup.statistics().uncleanable)
    assert rig.stored("damaged") == []


async def test_deleted_files_wait_out_their_delay_even_at_a_stop(rig):
    await rig.create("old", {"retention.ms": HOUR, "file.delete.delay.ms": MINUTE})
    rig.put("old", "k=v", age=DAY)
    await rig.cleanup.advance_time(0)
    await rig.cleanup.advance_time(MINUTE - 1)
    assert rig.deleted_files()
    await rig.cleanup.advance_time(1)
    assert not rig.deleted_files()
    rig.put("old", "k=v", age=DAY)
    await rig.cleanup.catch_up()
    await rig.stop()
    assert rig.deleted_files()


async def test_a_pressed_disk_gets_its_deleted_files_back_at_once(rig):
    await rig.create("old", {"retention.ms": HOUR})
    rig.put("old", "k=v", age=DAY)
    await rig.cleanup.catch_up()
    assert rig.deleted_files()
    rig.partition("old").volume.ran_out()
    await rig.cleanup.catch_up()
    assert not rig.deleted_files()


async def test_a_round_is_skipped_only_if_its_result_cannot_fit(rig, monkeypatch):
    monkeypatch.setattr(Volume, "free_bytes", lambda _: 200)
    for name, keys in (("shrinks", "k" * 50), ("stays", "aabcdefghijklmnopqrstuvwxyz")):
        await rig.create(name, COMPACT)
        rig.put(name, *(f"{key}=v" for key in keys), roll=True)
    await rig.cleanup.catch_up()
    assert (rig.stored("shrinks"), len(rig.stored("stays"))) == ([49], 27)
    assert "200 are free" in rig.cleanup.statistics().uncleanable["stays-0"]
    assert not rig.deleted_files()


async def test_the_budget_takes_the_oldest_segments_of_delete_topics(rig, events):
    for name, config, age in (("old", {}, 3), ("new", {}, 1), ("keyed", COMPACT, 5)):
        await rig.create(name, config | {"min.cleanable.dirty.ratio": 1})
        for _ in range(3):
            rig.put(name, "k=v", age=age * HOUR, roll=True)
    size = rig.partition("old").log.segments[0].size
    await rig.alter_broker({"cordwood.disk.budget.bytes": 5 * size})
    await eventually(lambda: rig.cleanup.statistics().reclaimed_bytes["budget"] == 4 * size)
    assert [rig.stored(name) for name in ("old", "new", "keyed")] == [[], [1, 2], [0, 1, 2]]
    assert {e["reason"] for e in events("segments deleted")} == {"cordwood.disk.budget.bytes"}
    assert not rig.deleted_files()

    await rig.alter_broker({"cordwood.disk.budget.bytes": size})
    for _ in range(3):
        await rig.cleanup.catch_up()
    assert len(events("disk budget cannot be met")) == 1
    assert rig.stored("keyed") == [0, 1, 2]


async def test_a_replaced_segment_is_not_held_open_once_it_is_unlinked(rig):
    await rig.create("keyed", COMPACT | {"file.delete.delay.ms": 0})
    rig.put("keyed", "k=1", "j")
    await rig.cleanup.compact("keyed")
    await rig.cleanup.explain("keyed")
    old = weakref.ref(rig.partition("keyed").log.segments[0].file)
    rig.put("keyed", "k=2")
    await rig.cleanup.compact("keyed")
    await eventually(lambda: old() is None)


async def test_a_slow_round_gives_way_to_a_deletion_and_to_a_stop(start, events):
    rig = await start(BUSY | CRAWLING | {"log.cleaner.threads": 2})
    for name in ("doomed", "kept"):
        await rig.create(name, COMPACT)
        rig.put(name, "k=1", "k=" + "x" * 5000, roll=True)
    await eventually(lambda: all(each.maintenance.locked() for each in rig.partitions.all()))
    async with asyncio.timeout(60):
        await rig.controller.delete_topic(rig.metadata.image.topics["doomed"])
        await rig.stop()
    assert not events("log cleaned") + events("partition uncleanable")


async def test_the_throttle_can_be_lifted_in_mid_round(start):
    rig = await start(BUSY | CRAWLING)
    await rig.create("keyed", COMPACT)
    rig.put("keyed", "k=1", "k=" + "x" * 5000, roll=True)
    await eventually(rig.partition("keyed").maintenance.locked)
    await rig.alter_broker({"log.cleaner.io.max.bytes.per.second": 1e9})
    await eventually(lambda: rig.cleanup.statistics().rounds)


async def test_on_time_the_start_rises_inside_a_segment_and_stays_there(rig):
    for name, config in (("usual", {}), ("punctual", ON_TIME)):
        await rig.create(name, {"retention.ms": 3 * HOUR} | config)
        for age in (4, 2, 0):
            rig.put(name, "k=v", age=age * HOUR)
    starts = []
    for step in (0, HOUR, 1):
        await rig.cleanup.advance_time(step)
        starts.append(rig.partition("punctual").log.start_offset)
    await rig.restart()
    assert starts == [1, 1, 2]
    assert [rig.partition(name).log.start_offset for name in ("usual", "punctual")] == [0, 2]


async def test_on_time_an_idle_topic_meets_the_lag_and_drops_its_tombstones(rig):
    deadlines = COMPACT | {"max.compaction.lag.ms": HOUR, "delete.retention.ms": HOUR}
    for name, config in (("usual", deadlines), ("punctual", deadlines | ON_TIME)):
        await rig.create(name, config)
        rig.put(name, "k=1", "k", "other=1")
    stored = []
    for step in (HOUR, 1, HOUR - 1, 1):
        await rig.restart()
        await rig.cleanup.advance_time(step)
        stored.append(rig.stored("punctual"))
    assert stored == [[0, 1, 2], [1, 2], [1, 2], [2]]
    assert rig.stored("usual") == [0, 1, 2]
