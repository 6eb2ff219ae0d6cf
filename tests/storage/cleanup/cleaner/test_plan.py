import pytest
from msgspec.structs import replace

from storage.cleanup.cleaner.plan import (
    Barrier,
    Trigger,
    group_segments,
    may_need_cleaning,
    must_roll,
)
from storage.segment.segment import MAX_RELATIVE_OFFSET
from tests.storage.cleanup.cleaner.jobs import clean, configure, plan_for, put, put_in_transaction
from tests.storage.rig import NOW


def write_segments(rig, *ages):
    for age in ages:
        rig.log.roll()
        put(rig, "k=v", timestamp=NOW - age)


def test_the_ratio_leaves_out_the_active_segment_and_must_be_exceeded(rig):
    write_segments(rig, 0, 0, 0)
    rig.log.cleaner_offset = 1
    configure(rig, min_cleanable_dirty_ratio=0.5)
    assert (plan_for(rig).dirty_ratio, plan_for(rig).trigger) == (0.5, None)
    configure(rig, min_cleanable_dirty_ratio=0.49)
    assert plan_for(rig).trigger == Trigger.RATIO
    configure(rig, compact=False)
    assert plan_for(rig).trigger is None


def test_the_minimum_lag_stops_at_the_first_young_segment(rig):
    write_segments(rig, 1000, 999, 5000, 0)
    configure(rig, min_compaction_lag_ms=1000)
    assert (plan_for(rig).first_uncleanable, plan_for(rig).barrier) == (1, Barrier.MIN_LAG)
    rig.clock.advance(1)
    assert (plan_for(rig).first_uncleanable, plan_for(rig).barrier) == (3, Barrier.ACTIVE)


def test_the_maximum_lag_overrides_the_ratio_and_rolls_only_on_time(rig):
    write_segments(rig, 1000, 1000)
    configure(rig, min_cleanable_dirty_ratio=1.0, max_compaction_lag_ms=1000)
    assert plan_for(rig).trigger is None
    rig.clock.advance(1)
    assert plan_for(rig).trigger == Trigger.MAX_LAG
    summary, now_ms = rig.log.summary(), rig.clock.now_ms()
    assert not must_roll(summary, rig.config, now_ms)
    assert must_roll(summary, replace(rig.config, cleanup_on_time=True), now_ms)


def test_a_passed_horizon_starts_a_round_only_on_time(rig):
    put(rig, "k")
    clean(rig)
    assert plan_for(rig, {0: NOW}).trigger is None
    configure(rig, cleanup_on_time=True)
    assert plan_for(rig, {0: NOW}).trigger == Trigger.TOMBSTONES
    assert plan_for(rig, {0: NOW + 1}).trigger is None


def test_an_uncommitted_record_replaces_nothing(rig):
    """KAFKA-13194"""
    put(rig, "k=1")
    rig.log.roll()
    put(rig, "other=1")
    put(rig, "k=2")
    rig.log.high_watermark = 2
    assert clean(rig).plan.barrier == Barrier.HIGH_WATERMARK
    assert rig.offsets() == [0, 1, 2]


def test_an_open_transaction_holds_its_segment_and_the_later_ones(rig):
    write_segments(rig, 0, 0)
    put_in_transaction(rig, 7, "k=open")
    write_segments(rig, 0, 0)
    assert (plan_for(rig).first_uncleanable, plan_for(rig).barrier) == (1, Barrier.TRANSACTION)


def test_a_start_inside_the_active_segment_leaves_nothing_to_clean(rig):
    """KAFKA-9133, KAFKA-9826"""
    write_segments(rig, 0, 0)
    put(rig, "k=v", "k=v")
    rig.log.cleaner_offset = 1
    rig.log.raise_start_offset(3)
    plan = plan_for(rig)
    assert (plan.first_dirty, plan.dirty_bytes, plan.trigger) == (3, 0, None)


def test_a_checkpoint_past_the_end_counts_for_nothing(rig):
    """KAFKA-3330"""
    write_segments(rig, 0, 0)
    rig.log.cleaner_offset = 50
    assert (plan_for(rig).first_dirty, plan_for(rig).trigger) == (0, Trigger.RATIO)


def test_a_clean_log_is_passed_over_at_a_glance(rig):
    put(rig, "k=v")
    assert not may_need_cleaning(rig.log)
    rig.log.roll()
    assert may_need_cleaning(rig.log)
    clean(rig)
    assert not may_need_cleaning(rig.log)


@pytest.mark.parametrize(
    ("field", "limit"),
    [
        ("size", "segment_bytes"),
        ("offset_index_size", "segment_index_bytes"),
        ("time_index_size", "segment_index_bytes"),
    ],
)
def test_groups_are_bounded_by_the_segment_and_by_each_index(rig, field, limit):
    write_segments(rig, 0, 0, 0, 0, 0)
    sizes = (600, 400, 1, 2000, 1)
    segments = [
        replace(segment, **{field: size})
        for segment, size in zip(rig.log.summary().segments, sizes, strict=True)
    ]
    groups = group_segments(segments, replace(rig.config, **{limit: 1000}))
    assert [list(group) for group in groups] == [[0, 1], [2], [3], [4]]


@pytest.mark.parametrize(("excess", "size", "groups"), [(0, 70, 1), (1, 70, 2), (1, 0, 1)])
def test_a_group_spans_no_more_offsets_than_an_index_can_hold(rig, excess, size, groups):
    """KAFKA-5413, KAFKA-12889"""
    write_segments(rig, 0, 0)
    first, second = rig.log.summary().segments
    second = replace(second, end_offset=MAX_RELATIVE_OFFSET + 1 + excess, size=size)
    assert len(group_segments([first, second], rig.config)) == groups
