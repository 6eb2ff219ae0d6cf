import re
from unittest.mock import Mock

import msgspec
import pytest

from broker.cleanup.expiry import BUDGET
from tests.broker.cleanup.rig import COMPACT, DAY, HOUR, MINUTE
from tests.storage.rig import NOW, files_under


async def segments_of(rig, topic, **question):
    return (await rig.cleanup.explain(topic, **question)).partitions[0].segments


async def test_the_active_segment_says_when_it_rolls(rig):
    await rig.create("events")
    rig.put("events", "k=v", age=HOUR)
    (active,) = await segments_of(rig, "events")
    assert (active.state, active.age_ms, active.compaction) == ("active", HOUR, None)
    assert active.roll.text == (
        "still the active segment: it rolls at 1 GiB, or on the first write after "
        "21:13:20 UTC on 21 November (segment.ms, default)"
    )
    assert active.retention.due_ms == NOW - HOUR + 7 * DAY + 1


async def test_a_future_record_is_named_with_the_setting_and_its_origin(start):
    rig = await start({"log.retention.minutes": 1})
    await rig.create("events")
    rig.put("events", "k=v", age=DAY)
    rig.put("events", "k=v", "k=v", age=-40 * MINUTE, roll=True)
    rig.put("events", "k=v", age=DAY)
    for segment in await segments_of(rig, "events"):
        assert segment.retention.text.startswith(
            "held by a record dated 40 minutes ahead, at offset 1;"
        )
        assert segment.retention.setting.origin == "log.retention.minutes in --override"


async def test_a_low_dirty_ratio_is_given_with_its_threshold(rig):
    await rig.create("users", COMPACT)
    rig.put("users", *(f"{key}=v" for key in range(10, 20)))
    await rig.cleanup.compact("users")
    rig.put("users", "10=v", roll=True)
    clean, dirty, _ = await segments_of(rig, "users")
    assert (clean.state, dirty.state) == ("clean", "dirty")
    assert dirty.compaction.text == (
        "dirty ratio 0.31 is not above 0.5 (min.cleanable.dirty.ratio, default)"
    )


async def test_an_open_transaction_is_named(rig):
    rig.cleanup.transaction_name = {7: "orders-7"}.get
    await rig.create("users", COMPACT)
    rig.put_in_transaction("users", 7, "k=v", roll=True)
    held, _ = await segments_of(rig, "users")
    assert held.compaction.text == "held by open transaction orders-7, from offset 0"


async def test_each_version_of_a_key_has_its_fate(rig):
    await rig.create("users", COMPACT)
    rig.put("users", "k=old", "other=1", codec=4)
    rig.put("users", "k=latest")
    rig.put_in_transaction("users", 7, "k=aborted")
    rig.end_transaction("users", 7, committed=False)
    rig.put_in_transaction("users", 8, "k")
    explanation = await rig.cleanup.explain("users", key=b"k")
    assert [(v.offset, v.value_size, v.fate.code) for v in explanation.partitions[0].versions] == [
        (0, 3, "superseded"),
        (2, 6, "latest"),
        (3, 7, "aborted"),
        (5, None, "transaction"),
    ]
    assert msgspec.json.decode(msgspec.json.encode(explanation))["topic"] == "users"


async def test_only_the_latest_thousand_versions_are_listed(rig):
    await rig.create("events")
    rig.put("events", *["k=v"] * 1005)
    (partition,) = (await rig.cleanup.explain("events", key=b"k")).partitions
    assert (partition.versions[0].offset, partition.versions_left_out) == (5, 5)


async def test_a_tombstone_on_an_idle_topic_is_said_to_wait_for_a_round(rig):
    await rig.create("users", COMPACT)
    rig.put("users", "k=1", "k")
    await rig.cleanup.compact("users")
    await rig.cleanup.advance_time(2 * DAY)
    clean, _ = await segments_of(rig, "users")
    assert clean.tombstones.due_ms is None
    assert "first round after 22:13:20 UTC on 15 November" in clean.tombstones.text


async def test_what_if_changes_nothing_and_foretells_what_the_change_frees(rig):
    await rig.create("events")
    rig.put("events", "k=1", "j=1", age=DAY, roll=True)
    rig.put("events", "k=2", "k=3", roll=True)
    await rig.partition("events").flush()
    supposed = {"retention.ms": str(HOUR), "cleanup.policy": "compact,delete"}
    files, size = files_under(rig.path), rig.partition("events").log.size
    explanation = await rig.cleanup.explain("events", what_if=supposed)
    assert files_under(rig.path) == files
    (partition,) = explanation.partitions
    assert partition.expired_bytes and partition.compactable_bytes
    assert partition.segments[0].retention.setting.origin == "supposed"

    await rig.alter("events", supposed)
    await rig.cleanup.catch_up()
    assert explanation.would_free_bytes == size - rig.partition("events").log.size
    assert len((await rig.cleanup.explain("events")).partitions[0].deleted) == 2


async def test_limits_beyond_the_calendar_predict_nothing(rig):
    forever = dict.fromkeys(("retention.ms", "segment.ms", "delete.retention.ms"), 2**63 - 1)
    await rig.create("users", {"cleanup.policy": "compact,delete"} | forever)
    rig.put("users", "k")
    await rig.cleanup.compact("users")
    rig.put("users", "j=1")
    for segment in await segments_of(rig, "users", key=b"k"):
        assert segment.retention.due_ms is None


async def test_many_partitions_share_their_trips_to_a_thread(rig, monkeypatch):
    monkeypatch.setattr("broker.cleanup.explain.explaining.PARTITIONS_A_TURN", 8)
    await rig.create("wide", COMPACT, partitions=20)
    rig.put("wide", "k=v", index=19)
    trips = Mock(wraps=rig.cleanup._rewriter.on_thread)
    monkeypatch.setattr(rig.cleanup._rewriter, "on_thread", trips)
    explained = (await rig.cleanup.explain("wide")).partitions
    assert [(each.partition, each.end_offset) for each in explained] == [
        (index, index == 19) for index in range(20)
    ]
    assert trips.call_count <= 6


async def test_each_limit_on_size_is_named_and_the_nearest_comes_first(start):
    rig = await start({BUDGET: 1000})
    await rig.create("older")
    await rig.create("events", {"retention.bytes": 300})
    rig.put("older", "k=v", age=HOUR, roll=True)
    rig.put("events", "k=v", roll=True)
    rig.put("events", "k=v")
    closed, _ = await segments_of(rig, "events")
    rooms = [(each.setting.key, each.room_bytes) for each in closed.limits]
    assert rooms == [("retention.bytes", 300 - closed.size), (BUDGET, 1001 - 2 * closed.size)]
    assert re.search(f"retention.ms.* sooner .*retention.bytes.*{BUDGET}", closed.retention.text)

    closed, _ = await segments_of(
        rig, "events", what_if={"retention.ms": "-1", "retention.bytes": "-1"}
    )
    assert (closed.retention.code, closed.retention.setting.key) == ("within-size", BUDGET)


@pytest.mark.parametrize("spare", [0, -1])
async def test_the_budget_takes_what_it_is_said_to(start, spare):
    rig = await start({BUDGET: 1000})
    await rig.create("events")
    for _ in range(3):
        rig.put("events", "k=v", roll=True)
    second = (await segments_of(rig, "events"))[1]
    await rig.cleanup.pause()
    await rig.alter_broker({BUDGET: 1000 - second.limits[0].room_bytes + 1 + spare})
    before = await segments_of(rig, "events")
    assert [each.expired for each in before] == [True, bool(spare), False, False]
    assert before[0].retention.setting.key == BUDGET
    await rig.cleanup.resume()
    await rig.cleanup.catch_up()
    left = [each.base_offset for each in rig.partition("events").log.segments]
    assert left == [each.base_offset for each in before if not each.expired]


async def test_nothing_is_certain_that_a_round_under_way_could_change(rig, monkeypatch):
    await rig.create("users", {"cleanup.policy": "compact,delete"})
    rig.put("users", "k=1", "k=2")
    carry_out, seen = rig.cleanup._rewriter.carry_out, []

    async def explain_first(*args, **options):
        rig.put("users", *["k=3"] * 9, roll=True)
        seen.extend(await segments_of(rig, "users"))
        await carry_out(*args, **options)

    monkeypatch.setattr(rig.cleanup._rewriter, "carry_out", explain_first)
    await rig.cleanup.compact("users")
    within, later, _ = seen
    assert within.compaction.code == "cleaning" and "under way" in later.compaction.text
    assert not any(r.certain for s in (within, later) for r in (s.compaction, s.retention))
    assert (await segments_of(rig, "users"))[0].compaction.code == "clean"
