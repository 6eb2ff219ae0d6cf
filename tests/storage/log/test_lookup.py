import random

import pytest

from protocol.records.batch import emptied, read_header
from protocol.records.builder import build_batch
from protocol.records.compression import Codec
from protocol.records.record import Record
from storage.segment.segment import Segment
from tests.storage.lookups import find_max_timestamp, find_time
from tests.storage.rig import NOW, batch_of


@pytest.fixture
def copied(monkeypatch):
    """The base offsets of the segments that snapshots were taken of."""
    bases, snapshot = [], Segment.snapshot
    monkeypatch.setattr(Segment, "snapshot", lambda s: bases.append(s.base_offset) or snapshot(s))
    return bases


def write_segments(rig, *segments):
    for times in segments:
        for time in times:
            rig.append(b"v", timestamp=NOW + time)
        rig.log.roll()


def test_lookup_by_time_agrees_with_a_scan(start):
    rig, dice = start(segment_bytes=1500), random.Random(1)
    for step in range(60):
        records = [Record(None, b"v", NOW + step * 3 + dice.randrange(40)) for _ in range(3)]
        rig.write(build_batch(records, codec=dice.choice(list(Codec))))
    records = rig.records()
    for first, bound in ((0, 180), (50, 120)):
        rig.log.raise_start_offset(first)
        for target in range(NOW - 1, NOW + 220):
            matches = (r for r in records[first:bound] if r.timestamp >= target)
            expected = next(((r.offset, r.timestamp) for r in matches), None)
            assert find_time(rig.log, target, bound) == expected


@pytest.mark.parametrize("clean", [True, False])
def test_the_greatest_timestamp_is_found_inside_its_batch(rig, clean):
    """KAFKA-16310."""
    assert find_max_timestamp(rig.log, 0) is None
    rig.write(build_batch([Record(None, b"v", NOW + delta) for delta in (1, 9, 2)]))
    rig.log.roll()
    rig.append(b"a tie", timestamp=NOW + 9)
    rig.restart(clean)
    assert find_max_timestamp(rig.log, 4) == (1, NOW + 9)
    assert find_max_timestamp(rig.log, 0) is None


@pytest.mark.parametrize("hidden", [False, True])
def test_a_lookup_copies_only_the_segment_that_it_reads(rig, copied, hidden):
    rig.fill(8)
    bound = 5 if hidden else 80
    assert find_time(rig.log, NOW + 25, bound) == (None if hidden else (25, NOW + 25))
    assert find_max_timestamp(rig.log, bound) == (bound - 1, NOW + bound - 1)
    assert copied == ([20, 0, 0] if hidden else [20, 70])


def test_lookups_pass_over_a_batch_that_the_cleaner_has_emptied(rig):
    rig.replicate(emptied(read_header(batch_of(b"v", timestamp=NOW + 9))))
    assert find_max_timestamp(rig.log, 1) is None
    rig.log.roll()
    write_segments(rig, (1,), (5, 2), (5,))
    assert find_time(rig.log, NOW + 3, 5) == find_max_timestamp(rig.log, 5) == (2, NOW + 5)
    assert find_max_timestamp(rig.log, 2) == (1, NOW + 1)


def test_a_lookup_goes_on_past_a_segment_whose_match_was_deleted(rig, copied):
    write_segments(rig, (9,), (9, 1), (2,), (3, 8), (9,))
    rig.log.raise_start_offset(2)
    assert find_time(rig.log, NOW + 7, 7) == (5, NOW + 8)
    assert copied == [1, 4]


def test_a_lookup_skips_what_is_deleted_between_its_jobs(rig):
    write_segments(rig, (9, 1), (8,), (7,))
    rig.log.raise_start_offset(1)

    async def while_deleting(job):
        rig.log.raise_start_offset(3)
        return job()

    assert find_time(rig.log, NOW + 7, 4, while_deleting) == (3, NOW + 7)


def test_a_lookup_does_not_chase_a_growing_log(rig):
    for time in (9, 1):
        rig.append(b"v", timestamp=NOW + time)
    rig.log.raise_start_offset(1)

    async def while_appending(job):
        assert rig.log.end_offset == 2, "a second job was started"
        rig.append(b"v", timestamp=NOW)
        return job()

    assert find_time(rig.log, NOW + 7, 2, while_appending) is None
