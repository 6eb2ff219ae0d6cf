import struct

import pytest

from protocol.errors import ErrorCode
from protocol.records.batch import iter_batches, read_header
from storage.fs.files import OpenFile
from storage.log.rolling import RollReason
from tests.storage.rig import NOW, FullDisk, batch_of, refused

SIZE = len(batch_of(b"00000"))


def bases_in(found):
    return [read_header(batch).base_offset for batch in iter_batches(found.read())] if found else []


def test_reads_are_whole_batches_within_the_limit_and_below_the_bound(rig):
    rig.fill(3)
    for offset in range(31):
        for count in (1, 3, 100):
            for bound in (15, 30):
                found = rig.log.read(offset, count * SIZE + 7, bound)
                end = min(offset + count, bound, offset // 10 * 10 + 10)
                assert bases_in(found) == list(range(offset, end))
                assert not found or found.next_offset == end


def test_a_batch_above_the_limit_is_read_only_when_one_is_owed(rig):
    rig.append(b"a", b"b", b"c")
    assert bases_in(rig.log.read(1, 10, 3)) == [0]
    assert rig.log.read(1, 10, 3, at_least_one=False) is None
    assert rig.log.read(0, 1000, 2) is None


@pytest.mark.parametrize("offset", [4, 11])
def test_a_read_outside_the_log_is_refused(rig, offset):
    rig.fill(1)
    rig.log.raise_start_offset(5)
    with refused(ErrorCode.OFFSET_OUT_OF_RANGE):
        rig.log.read(offset, 1000, 10)


def test_a_range_outlives_its_segment(rig):
    rig.fill(2)
    found = rig.log.read(0, 1 << 20, 20)
    for file in rig.log.retire(rig.log.segments.pop(0)):
        file.unlink()
    assert not rig.file(0).exists()
    assert bases_in(found) == list(range(10))


def test_indexes_are_laid_out_as_kafkas(rig):
    rig.fill(2, batches=6)
    rig.flush()
    assert SIZE < rig.config.index_interval_bytes < 2 * SIZE
    assert rig.file(6, ".log").stat().st_size == 6 * SIZE
    assert rig.file(0, ".index").read_bytes() == struct.pack(">4i", 2, 2 * SIZE, 4, 4 * SIZE)
    times = struct.iter_unpack(">qi", rig.file(0, ".timeindex").read_bytes())
    assert list(times) == [(NOW + 2, 2), (NOW + 4, 4), (NOW + 5, 5)]


@pytest.mark.parametrize(
    ("settings", "reason", "first_base"),
    [
        ({"segment_bytes": 3 * SIZE}, RollReason.SIZE, 3),
        ({"segment_ms": 4}, RollReason.AGE, 5),
        ({"compact": True, "max_compaction_lag_ms": 1}, RollReason.COMPACTION_LAG, 2),
        ({"segment_index_bytes": 16}, RollReason.TIME_INDEX_FULL, 1),
        ({"segment_index_bytes": 36}, RollReason.TIME_INDEX_FULL, 5),
    ],
)
def test_rolls(start, settings, reason, first_base):
    rig = start(**settings)
    for step in range(10):
        rig.append(b"00000", timestamp=NOW + step)
    roll = rig.log.rolls[0]
    assert (roll.reason, roll.base_offset) == (reason, first_base)
    assert rig.log.wants_flush


def test_a_full_offset_index_rolls(start):
    rig = start(segment_index_bytes=48, index_interval_bytes=0)
    for _ in range(8):
        rig.append(b"v")
    (roll,) = rig.log.rolls
    assert (roll.reason, roll.base_offset) == (RollReason.OFFSET_INDEX_FULL, 7)


def test_an_empty_segment_whose_index_has_no_room_takes_a_batch(start):
    """KAFKA-6388."""
    rig = start(segment_index_bytes=4)
    assert not rig.log.roll()
    rig.fill(1, batches=3)
    assert rig.bases() == rig.offsets() == [0, 1, 2]


def test_a_batch_larger_than_a_segment_is_refused(start):
    with refused(ErrorCode.RECORD_LIST_TOO_LARGE):
        start(segment_bytes=100).append(bytes(100))


@pytest.mark.parametrize("segment_bytes", [SIZE, 1 << 20])
def test_a_failed_write_changes_nothing(start, segment_bytes):
    """KAFKA-6683: not the producer's state either."""
    rig = start(FullDisk(), segment_bytes=segment_bytes)
    rig.append(b"00000", producer_id=1, producer_epoch=0, base_sequence=0)
    rig.files.full = True
    with pytest.raises(OSError, match="No space"):
        rig.append(b"00001", producer_id=1, producer_epoch=0, base_sequence=1)
    assert [path.stat().st_size for path in rig.path.glob("*.log")] == [SIZE]
    rig.files.full = False
    retry = rig.append(b"00001", producer_id=1, producer_epoch=0, base_sequence=1)
    assert (retry.base_offset, retry.duplicate) == (1, False)


def test_the_recovery_point_covers_only_what_came_before_the_flush(start):
    rig = start()
    rig.append(b"a", b"b")
    job = rig.log.prepare_flush()
    rig.append(b"c")
    job.run()
    assert rig.log.recovery_point == 0
    job.finish()
    assert rig.log.recovery_point == 2


def test_epochs_end_where_the_next_begins(rig):
    for rig.epoch in (1, 4, 5):
        rig.fill(1)
    answers = [rig.log.end_of_epoch(epoch) for epoch in range(7)]
    assert answers == [(0, 0), (1, 10), (1, 10), (1, 10), (4, 20), (5, 30), (-1, -1)]


def test_a_read_looks_at_no_batch_past_its_limit(rig, monkeypatch):
    """Only the range itself is known to be in the page cache."""
    rig.fill(1, batches=200)
    assert rig.log.segments[0].offset_index.count > 2
    positions, read = [], OpenFile.read

    def noting(file, position, size):
        positions.append(position)
        return read(file, position, size)

    monkeypatch.setattr(OpenFile, "read", noting)
    for limit in range(SIZE, 200 * SIZE, 7 * SIZE):
        positions.clear()
        assert len(rig.log.read(0, limit, 200, True)) == limit
        assert max(positions) <= limit


def test_any_number_of_segments_needs_few_descriptors(rig):
    rig.fill(40, batches=3)
    rig.restart()
    assert len(rig.directory.folder.open_files) == 0
    assert rig.offsets() == list(range(120))
    assert len(rig.directory.folder.open_files) <= rig.directory.folder.open_files.limit


def test_an_abort_reaches_its_index_file_without_a_flush(rig):
    rig.append(b"v", producer_id=7, producer_epoch=0, base_sequence=0, transactional=True)
    rig.end_transaction(7, committed=False)
    assert rig.file(0, ".txnindex").read_bytes() == struct.pack(">hqqqq", 0, 7, 0, 1, 2)
