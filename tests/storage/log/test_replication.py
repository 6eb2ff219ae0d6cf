import pytest

from protocol.errors import ErrorCode
from protocol.records.batch import emptied, read_header
from storage.directory.truncation import restart_at, truncate_to
from storage.fs.folder import Removal
from tests.storage.rig import PARTITION, CountedWrites, Rig, batch_of, files_under, refused


def at(offset, *values, **fields):
    batch = batch_of(*values, **fields)
    batch[:8] = offset.to_bytes(8)
    return bytes(batch)


def cut(rig, how, offset):
    job = how(rig.directory, PARTITION, rig.log, offset)
    job.run()
    job.finish()


def transact(rig, sequence):
    rig.append(b"v", producer_id=1, producer_epoch=0, base_sequence=sequence, transactional=True)
    rig.end_transaction(1, committed=bool(sequence % 2))


@pytest.mark.parametrize("batches_per_fetch", [1, 7, 100])
def test_a_follower_ends_up_with_its_leaders_files(start, tmp_path, batches_per_fetch):
    leader, follower = start(segment_bytes=900), Rig(tmp_path / "2", segment_bytes=900).start()
    for sequence in range(20):
        leader.epoch = sequence // 6
        transact(leader, sequence)
    batches = list(leader.log.batches(0))
    for first in range(0, len(batches), batches_per_fetch):
        fetched = b"".join(batches[first : first + batches_per_fetch])
        follower.replicate(fetched + batches[0][:-1])
    assert [roll.base_offset for roll in follower.log.rolls] == leader.bases()[1:]
    leader.stop()
    follower.stop()
    ours, theirs = (files_under(rig.path).items() for rig in (follower, leader))
    assert {path.name: data for path, data in ours} == {path.name: data for path, data in theirs}


def test_many_batches_take_one_write(start):
    rig = start(CountedWrites())
    rig.append(b"v")
    rig.files.writes = 0
    rig.replicate(b"".join(at(offset, b"v") for offset in range(1, 50)))
    assert (rig.files.writes, rig.log.end_offset) == (1, 50)


@pytest.mark.parametrize("clean", [True, False])
def test_gaps_of_any_width_are_kept(rig, clean):
    offsets = [2**31 + 5, 2**31 + 9, 2**32, 2**32 + 99, 2**40]
    rig.replicate(b"".join(at(offset, b"v") for offset in offsets))
    rig.restart(clean)
    assert rig.offsets() == offsets
    assert rig.log.read(2**33, 1, 2**41).next_offset == 2**40 + 1


def test_a_read_passes_over_empty_batches(rig):
    rig.replicate(emptied(read_header(at(0, b"v"))) + at(1, b"v"))
    assert rig.log.read(0, 1, 2).read() == at(1, b"v")


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        (at(1, b"v")[:-1] + b"!", ErrorCode.CORRUPT_MESSAGE),
        (bytes(100), ErrorCode.CORRUPT_MESSAGE),
        (at(2**63 - 1, b"v"), ErrorCode.CORRUPT_MESSAGE),
        (at(0, b"v"), ErrorCode.OFFSET_OUT_OF_RANGE),
    ],
    ids=["crc", "zeros", "overflow", "overlap"],
)
def test_one_bad_batch_refuses_them_all(rig, bad, code):
    with refused(code):
        rig.replicate(at(0, b"v") + bad)
    assert rig.log.end_offset == rig.log.size == 0


@pytest.mark.parametrize("offset", range(12))
def test_truncation_leaves_the_log_as_if_no_more_had_been_written(start, tmp_path, offset):
    rig, shorter = start(segment_bytes=400), Rig(tmp_path / "2", segment_bytes=400).start()
    for sequence in range(6):
        rig.epoch = sequence // 2
        transact(rig, sequence)
    rig.restart()
    shorter.replicate(b"".join(rig.log.batches(0, offset)))
    cut(rig, truncate_to, offset)
    for _ in range(2):
        assert rig.log.end_offset == rig.log.high_watermark == offset
        assert rig.records() == shorter.records()
        assert rig.log.producers.summaries() == shorter.log.producers.summaries()
        assert rig.log.aborted_transactions(0, 12) == shorter.log.aborted_transactions(0, 12)
        assert rig.log.epochs.entries == shorter.log.epochs.entries
        rig.restart(clean=False)


def test_truncation_takes_whole_batches(rig):
    rig.append(b"a")
    rig.append(b"b", b"c", b"d")
    rig.log.raise_start_offset(2)
    assert truncate_to(rig.directory, PARTITION, rig.log, 4) is None
    cut(rig, truncate_to, 3)
    assert rig.log.start_offset == rig.log.end_offset == 1


def test_records_written_after_a_truncation_are_dirty(start):
    """KAFKA-3330."""
    rig = start(compact=True)
    rig.fill(3)
    rig.log.cleaner_offset = 20
    rig.checkpoint()
    cut(rig, truncate_to, 15)
    rig.fill(3)
    assert rig.start().log.cleaner_offset == 10


def test_a_late_removal_spares_files_that_reuse_a_name(rig):
    """KAFKA-12964."""
    rig.fill(3)
    rig.flush()
    removal = Removal(rig.log.retire(rig.log.segments.pop(1)), 0)
    cut(rig, truncate_to, 5)
    rig.fill(2, batches=5)
    rig.flush()
    removal.run()
    assert rig.file(10, ".snapshot").exists()
    assert rig.start().offsets() == list(range(15))


@pytest.mark.parametrize(
    ("how", "offset"), [(restart_at, 1000), (restart_at, 15), (truncate_to, 3)]
)
def test_a_log_can_start_again_anywhere(rig, how, offset):
    cut(rig, restart_at, 10)
    rig.append(b"v", producer_id=1, producer_epoch=0, base_sequence=0, transactional=True)
    rig.fill(2)
    rig.restart()
    cut(rig, how, offset)
    for _ in range(2):
        log = rig.log
        assert log.start_offset == log.high_watermark == log.end_offset == offset
        assert (rig.bases(), log.producers.by_id, log.epochs.entries) == ([offset], {}, ())
        rig.restart(clean=False)
