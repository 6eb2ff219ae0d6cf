import os

import pytest

from protocol.errors import ErrorCode
from storage.cleanup.retention import (
    Expiry,
    Hold,
    Retirement,
    find_frontier,
    plan_budget,
    plan_retention,
)
from tests.storage.cleanup.cleaner.jobs import configure, expire, put
from tests.storage.rig import NOW, Rig, refused


def write_segments(rig, *ages):
    for age in ages:
        rig.log.roll()
        rig.append(b"value", timestamp=NOW - age)
    return rig.log.segments[0].size


def reasons(rig):
    plan = plan_retention(rig.log.summary(), rig.log.config, rig.clock.now_ms())
    return [verdict.reason for verdict in plan.verdicts]


@pytest.mark.parametrize("delete", [True, False])
def test_with_the_start_at_28_the_segments_at_0_and_11_go_and_that_at_23_stays(start, delete):
    rig = start(delete=delete, compact=not delete)
    for count in (11, 12, 12, 1):
        rig.log.roll()
        rig.append(*[b"value"] * count)
    rig.log.raise_start_offset(28)
    assert expire(rig) == [Expiry.START_OFFSET] * 2
    assert (rig.bases(), rig.log.start_offset) == ([23, 35], 28)
    with refused(ErrorCode.OFFSET_OUT_OF_RANGE):
        rig.log.read(27, 1000, 36)


def test_a_segment_goes_once_it_is_older_than_the_limit_and_not_when_it_reaches_it(start):
    rig = start(retention_ms=1000)
    write_segments(rig, 1001, 1000, 0)
    assert expire(rig) == [Expiry.TIME]
    rig.clock.advance(1)
    assert expire(rig) == [Expiry.TIME]
    assert (rig.bases(), rig.log.start_offset) == ([2], 2)


def test_a_future_record_shields_its_segment_and_the_later_ones(start):
    rig = start(retention_ms=1000)
    write_segments(rig, 5000, -5000, 5000, 5000)
    assert reasons(rig) == [Expiry.TIME, Hold.YOUNG, Hold.BEHIND, Hold.BEHIND]


def test_without_timestamps_a_segment_is_as_old_as_its_file(start):
    rig = start(retention_ms=1000)
    rig.append(b"value", timestamp=-1)
    os.utime(rig.file(0), (NOW // 1000 - 1,) * 2)
    assert reasons(rig) == [Hold.YOUNG]
    os.utime(rig.file(0), (NOW // 1000 - 2,) * 2)
    assert reasons(rig) == [Expiry.TIME]


@pytest.mark.parametrize(("spare_bytes", "left"), [(0, 2), (1, 3), (-1, 2)])
def test_the_size_rule_never_takes_a_log_below_its_limit(rig, spare_bytes, left):
    size = write_segments(rig, 0, 0, 0, 0)
    configure(rig, retention_bytes=2 * size + spare_bytes)
    assert expire(rig) == [Expiry.SIZE] * (4 - left)


@pytest.mark.parametrize("limit", [{"retention_ms": 1}, {"retention_bytes": 0}])
def test_an_expired_active_segment_is_rolled_and_the_empty_one_stays(start, limit):
    rig = start(**limit)
    write_segments(rig, 5000, 5000)
    assert len(expire(rig)) == 2
    assert reasons(rig) == [Hold.EMPTY]
    rig.restart(clean=False)
    assert (rig.bases(), rig.log.start_offset, rig.log.end_offset) == ([2], 2, 2)


def test_a_policy_without_delete_ignores_age_and_size(start):
    rig = start(delete=False, retention_ms=1, retention_bytes=0)
    write_segments(rig, 5000, 5000)
    assert reasons(rig) == [Hold.POLICY] * 2


def test_the_start_never_passes_the_high_watermark(start):
    """KAFKA-5634"""
    rig = start(retention_ms=1)
    rig.fill(segments=3)
    rig.clock.advance(5000)
    rig.log.high_watermark = 19
    assert expire(rig) == [Expiry.TIME]
    assert reasons(rig) == [Hold.HIGH_WATERMARK] * 2


def test_one_run_applies_all_three_rules_and_a_second_finds_nothing(start):
    """KAFKA-12177"""
    rig = start(retention_ms=1000)
    size = write_segments(rig, 0, 0, 5000, 0)
    configure(rig, retention_bytes=2 * size)
    rig.log.raise_start_offset(1)
    assert expire(rig) == [Expiry.START_OFFSET, Expiry.SIZE, Expiry.TIME]
    assert expire(rig) == []


def test_files_are_renamed_first_and_unlinked_later(start):
    rig = start(file_delete_delay_ms=123)
    write_segments(rig, 0, 0, 0)
    rig.flush()
    removal = Retirement(rig.log, 2).run()
    waiting = {path.name[19:] for path in rig.path.glob("*.deleted")}
    assert waiting == {"1.snapshot.deleted"} | {
        f"{base}.{kind}.deleted" for base in (0, 1) for kind in ("log", "index", "timeindex")
    }
    assert removal.delay_ms == 123
    removal.run()
    assert not list(rig.path.glob("*.deleted"))


def test_a_producer_outlives_its_segments(start):
    rig = start(retention_bytes=0)
    sender = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
    rig.append(b"value", **sender)
    expire(rig)
    rig.restart(clean=False)
    assert rig.append(b"value", **sender).duplicate


def test_the_budget_takes_the_oldest_closed_segments_of_all_logs_and_active_ones_last(tmp_path):
    old, new = Rig(tmp_path / "old").start(), Rig(tmp_path / "new").start()
    size = write_segments(old, 900, 700, 600)
    write_segments(new, 800, 200, 100)
    logs = {"old": old.log.summary(), "new": new.log.summary()}
    assert plan_budget(logs, 0) == {}
    assert plan_budget(logs, size) == {"old": 1}
    assert plan_budget(logs, size + 1) == {"old": 1, "new": 1}
    assert plan_budget(logs, 4 * size) == {"old": 2, "new": 2}
    assert plan_budget(logs, 5 * size) == {"old": 3, "new": 2}


@pytest.mark.parametrize(
    ("oldest_ms", "frontier"),
    [(10, (0, 10)), (11, (1, 20)), (21, (2, 40)), (40, (2, 40)), (41, (4, 50)), (51, (5, None))],
)
def test_the_frontier_is_the_first_young_record(rig, oldest_ms, frontier):
    for timestamp in (10, 20, 40, 30):
        put(rig, "k=v", timestamp=timestamp)
    rig.log.roll()
    put(rig, "k=v", timestamp=50, codec=1)
    assert find_frontier(rig.log.snapshot(), rig.log.timeline, 0, 5, oldest_ms) == frontier


def test_a_record_ages_only_by_the_moves_made_after_it(start):
    rig = start(retention_ms=1000)
    rig.append(b"before")
    rig.clock.advance(600)
    rig.log.timeline.set_moves([(1, 600)])
    rig.append(b"after, but dated earlier", timestamp=NOW - 100)
    (segment,) = rig.log.summary().segments
    assert (segment.first_time_ms, segment.largest_time_ms) == (NOW, NOW + 500)
