"""What a start has taken on trust is checked when it is first read."""

import random

import pytest

from protocol.records.batch import iter_batches
from storage.directory.truncation import Reopening
from storage.segment import checking
from storage.segment.segment import DamagedSegment
from tests.storage.rig import batch_of, overwrite

SIZE = len(batch_of(b"00000"))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(checking, "BLOCK_BYTES", 500)


def jobs_before_reading(log, offset):
    jobs = []
    assert (log.read(offset, 1, log.end_offset, checks=jobs) is None) == bool(jobs)
    for job in jobs:
        job()
    return len(jobs)


def test_only_old_bytes_are_checked_and_only_once(rig):
    rig.fill(1, batches=40)
    assert jobs_before_reading(rig.log, 20) == 0
    rig.restart()
    rig.append(b"new")
    assert [jobs_before_reading(rig.log, offset) for offset in (40, 2, 2, 3, 30)] == [0, 1, 0, 0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_no_flipped_bit_is_served_or_costs_more_than_its_batch(start, seed):
    dice, rig = random.Random(seed), start(index_interval_bytes=400)
    rig.fill(2, batches=30)
    rig.stop()
    batches = [bytes(each) for each in rig.log.batches(0)]
    sound = {path: path.read_bytes() for path in rig.root.rglob("*") if path.is_file()}
    for _ in range(40):
        for path in rig.path.iterdir():
            path.unlink()
        for path, content in sound.items():
            path.write_bytes(content)
        offset = dice.choice([0, 29, 30, 59, *dice.sample(range(60), 6)])
        byte = dice.choice([7, 7, 11, 15, dice.randrange(17), dice.randrange(SIZE)])
        flipped = bytes([batches[offset][byte] ^ 1 << dice.randrange(8)])
        overwrite(rig.file(offset // 30 * 30), offset % 30 * SIZE + byte, flipped)
        log, first = rig.start().log, dice.randrange(offset + 1)
        found, at = [], first
        while at < 60:
            try:
                if not (read := log.read(at, 200, 60)):
                    break
                found += map(bytes, iter_batches(read.read()))
                at = read.next_offset
            except DamagedSegment:
                (job := Reopening(log)).run()
                job.finish()
        lost = [n for loss in log.losses for n in range(loss.first_offset, loss.end_offset)]
        assert lost in ([], [offset]), (offset, byte, flipped)
        assert found == [batches[n] for n in range(first, 60) if n not in lost], (offset, byte)
        assert log.end_offset == 60


def test_a_batch_of_a_new_epoch_after_unchecked_ones_is_no_damage(rig):
    rig.fill(1, batches=2)
    rig.restart()
    rig.epoch += 1
    rig.append(b"new")
    assert len(rig.records()) == 3
