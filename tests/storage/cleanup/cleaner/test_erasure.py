import pytest

from protocol.records.compression import Codec
from storage.cleanup.cleaner.erasure import Erasure, Fingerprint, remove_copies
from storage.cleanup.cleaner.pace import Pace
from tests.storage.cleanup.cleaner.jobs import erase, headers, put, put_in_transaction
from tests.storage.cleanup.cleaner.test_transactions import aborts, markers
from tests.storage.rig import files_under, overwrite


@pytest.mark.parametrize("codec", Codec)
def test_only_the_records_of_that_key_go(start, codec):
    rig = start()
    put(rig, "secret=1", "other=1", "=keyless", "other", codec=codec)
    rig.log.roll()
    put(rig, "other=2", "secret", "secret=2", "secrets=1", codec=codec)
    others = [record for record in rig.records() if record.key != b"secret"]
    assert erase(rig, b"secret").records_removed == 3
    rig.restart()
    assert rig.records() == others
    assert not any(header.delete_horizon for header in headers(rig))


def test_the_empty_key_is_not_the_absence_of_one(rig):
    put(rig, "=keyless")
    rig.append(b"value", key=b"")
    erase(rig, b"")
    assert (rig.offsets(), rig.log.end_offset) == ([0], 2)


def test_later_records_of_the_key_stay(rig):
    put(rig, "k=1", "k=2")
    erase(rig, b"k", end_offset=1)
    assert rig.offsets() == [1]


def test_markers_aborts_and_producers_are_kept(rig):
    marker_key = "\0\0\0\0"
    put_in_transaction(rig, 7, f"{marker_key}=1", "other=aborted")
    rig.end_transaction(7, committed=False)
    put_in_transaction(rig, 8, f"{marker_key}=open")
    put(rig, "last=1")
    erase(rig, marker_key.encode())
    assert (rig.offsets(), markers(rig), aborts(rig)) == ([1, 4], [2], [(0, 2)])
    for snapshot in rig.path.glob("*.snapshot"):
        snapshot.unlink()
    rig.restart(clean=False)
    assert rig.log.producers.open_transactions == {8: 3}
    assert rig.log.producers.by_id[8].last_sequence == 0


def test_the_oldest_segment_goes_first_and_untouched_ones_are_not_written(rig):
    for entry in ("k=old", "other=1", "k=new"):
        put(rig, entry)
        rig.log.roll()
    rig.flush()
    job = Erasure(rig.log, Fingerprint.of(b"k"), 3, Pace())
    assert [job.stage_next().segment.base_offset for _ in range(2)] == [0, 2]
    assert job.stage_next() is None


def test_quarantined_copies_go_too(rig):
    put(rig, "other=1")
    put(rig, "secret=1")
    put(rig, "other=2")
    rig.log.roll()
    rig.stop()
    overwrite(rig.file(0), rig.file(0).read_bytes().index(b"secret") + 7, b"?")
    rig.file(0, ".index").unlink()
    erase(rig.start(), b"secret")
    assert any(b"secret" in content for content in files_under(rig.root).values())
    assert remove_copies(rig.log) == 1
    assert not any(b"secret" in content for content in files_under(rig.root).values())
    assert rig.offsets() == [0, 2]
