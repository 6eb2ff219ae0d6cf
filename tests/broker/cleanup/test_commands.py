import asyncio

import msgspec
import pytest

from broker.cleanup.erasing import ERASE_JOBS
from harness.waiting import eventually
from protocol.errors import ErrorCode, KafkaError
from tests.broker.cleanup.rig import COMPACT, DAY, HOUR
from tests.storage.rig import refused

SECRET = "alice@example.com"


async def test_roll_closes_what_is_not_empty(rig):
    await rig.create("events", partitions=2)
    rig.put("events", "k=v", index=1)
    report = await rig.cleanup.roll("events")
    assert [outcome.segments for outcome in report.partitions] == [0, 1]
    assert len(rig.partition("events", 1).log.segments) == 2


async def test_expire_reports_what_it_freed(rig):
    await rig.create("events", {"retention.ms": HOUR})
    rig.put("events", "k=v", age=DAY, roll=True)
    size = rig.partition("events").log.size
    rig.put("events", "k=v")
    report = msgspec.to_builtins(await rig.cleanup.expire("events"))
    assert (report["freed_bytes"], report["partitions"][0]["start_offset"]) == (size, 1)


async def test_compact_rolls_ignores_the_ratio_and_finishes_with_a_small_map(start):
    rig = await start({"log.cleaner.dedupe.buffer.size": 240})
    await rig.create("users", COMPACT | {"min.cleanable.dirty.ratio": 1}, partitions=2)
    for index in (0, 1, 0, 1):
        rig.put("users", *(f"{key}=v" for key in range(40)), index=index)
    before, seen = sum(each.log.size for each in rig.partitions.all()), []
    report = await rig.cleanup.compact("users", progress=lambda *step: seen.append(step))
    assert rig.stored("users", 0) == rig.stored("users", 1) == list(range(40, 80))
    assert report.records_removed == 80
    assert report.freed_bytes == before - sum(outcome.size for outcome in report.partitions)
    assert seen == sorted(seen) and seen[-1] == (before, before) and len(set(seen)) > 4


async def test_compact_honours_the_minimum_lag_and_tombstone_retention(rig):
    await rig.create("users", COMPACT | {"min.compaction.lag.ms": HOUR})
    rig.put("users", "k=1", "k", age=DAY, roll=True)
    rig.put("users", "j=1", "j=2")
    (outcome,) = (await rig.cleanup.compact("users")).partitions
    assert rig.stored("users") == [1, 2, 3]
    assert outcome.note == "left alone from offset 2: min.compaction.lag.ms"
    await rig.cleanup.advance_time(DAY - 1)
    await rig.cleanup.compact("users")
    assert rig.stored("users") == [1, 3]
    await rig.cleanup.advance_time(1)
    await rig.cleanup.compact("users")
    assert rig.stored("users") == [3]


async def test_one_compact_removes_tombstones_that_have_no_retention(rig):
    await rig.create("users", COMPACT | {"delete.retention.ms": 0})
    rig.put("users", "k=1", "k", "j=1")
    await rig.cleanup.compact("users")
    assert rig.stored("users") == [2]


async def test_commands_refuse_what_makes_no_sense(rig):
    await rig.create("events")
    with refused(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
        await rig.cleanup.roll("absent")
    with refused(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
        await rig.cleanup.expire("events", partition=1)
    with refused(ErrorCode.POLICY_VIOLATION):
        await rig.cleanup.compact("events")
    with refused(ErrorCode.INVALID_TOPIC_EXCEPTION):
        await rig.cleanup.erase("__consumer_offsets", b"k")
    with refused(ErrorCode.INVALID_CONFIG):
        await rig.cleanup.explain("events", what_if={"retention.ms": "soon"})
    for ms in (-1, 2**63):
        with refused(ErrorCode.INVALID_REQUEST):
            await rig.cleanup.advance_time(ms)


async def test_after_erase_no_file_holds_the_key(rig):
    await rig.create("users", {"retention.ms": HOUR}, partitions=2)
    rig.put("users", f"{SECRET}=expired", age=DAY, roll=True)
    await rig.cleanup.expire("users")
    rig.put("users", f"{SECRET}=1", "other=1")
    rig.put("users", "other=1", f"{SECRET}=2", index=1)
    assert len(rig.files_with(SECRET.encode())) == 3
    report = await rig.cleanup.erase("users", SECRET.encode())
    assert (report.records_removed, report.waiting_for) == (2, [])
    assert not rig.files_with(SECRET.encode())
    assert (rig.stored("users", 0), rig.stored("users", 1)) == ([2], [0])
    assert not rig.metadata.image.rows(ERASE_JOBS)


async def test_a_restart_finishes_an_erase_and_spares_what_came_later(start):
    rig = await start({"log.cleaner.io.max.bytes.per.second": 1})
    await rig.create("users")
    rig.put("users", f"{SECRET}={'x' * 5000}", "other=1")
    erasing = asyncio.ensure_future(rig.cleanup.erase("users", SECRET.encode()))
    await eventually(rig.partition("users").maintenance.locked)
    rig.put("users", f"{SECRET}=later")
    assert rig.metadata.image.rows(ERASE_JOBS)
    await rig.stop()
    with pytest.raises(KafkaError, match="Interrupted"):
        await erasing
    assert all(name.endswith(".log") for name in rig.files_with(SECRET.encode()))

    await start({"log.cleaner.io.max.bytes.per.second": 1e9})
    await eventually(lambda: not rig.metadata.image.rows(ERASE_JOBS))
    assert rig.stored("users") == [1, 2]


async def test_a_command_outlives_a_caller_who_leaves(rig):
    await rig.create("users", COMPACT)
    rig.put("users", "k=1", "k=2")
    caller = asyncio.ensure_future(rig.cleanup.compact("users", progress=lambda *_: 1 / 0))
    await asyncio.sleep(0)
    caller.cancel()
    await eventually(lambda: rig.cleanup.statistics().rounds)
    assert rig.stored("users") == [1]


async def test_a_record_ages_only_by_later_moves_which_survive_a_restart(rig):
    await rig.create("events")
    rig.put("events", "first=1")
    await rig.cleanup.advance_time(8 * DAY)
    await rig.create("later")
    for name in ("events", "later"):
        rig.put(name, "second=1")
    await rig.cleanup.advance_time(DAY)
    await rig.restart()
    await rig.cleanup.advance_time(6 * DAY)
    assert (rig.stored("events"), rig.stored("later")) == ([1], [0])
    await rig.cleanup.advance_time(1)
    assert rig.stored("events") == rig.stored("later") == []


async def test_a_move_ages_a_segment_towards_its_roll(rig):
    await rig.create("events", {"segment.ms": HOUR})
    rig.put("events", "k=1")
    await rig.cleanup.advance_time(HOUR + 1)
    rig.put("events", "k=2")
    rig.put("events", "k=3")
    assert [segment.base_offset for segment in rig.partition("events").log.segments] == [0, 1]
