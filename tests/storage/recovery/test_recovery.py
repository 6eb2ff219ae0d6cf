import os
import random
from pathlib import Path

import pytest

from storage.fs.files import OpenFile
from storage.log.notes import Finding
from storage.recovery.repair import prepare_repair
from tests.storage.lookups import find_time
from tests.storage.rig import NOW, FullDisk, batch_of, files_under, overwrite

SIZE = len(batch_of(b"00000"))

HARMS = {
    "missing": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "torn": lambda path: os.truncate(path, path.stat().st_size - 3),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "noise": lambda path: path.write_bytes(random.Random(1).randbytes(path.stat().st_size)),
    "padded": lambda path: os.truncate(path, 2400),
}


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read = [], OpenFile.read

    def counting(file, position, size):
        sizes.append(len(data := read(file, position, size)))
        return data

    monkeypatch.setattr(OpenFile, "read", counting)
    return sizes


def test_a_start_reads_only_what_was_not_synced(rig, bytes_read):
    for _ in range(3):
        rig.log.roll()
        for _ in range(10):
            rig.append(bytes(100_000))
    rig.restart()
    assert sum(bytes_read) < 100_000
    for _ in range(3):
        rig.log.roll()
        rig.flush()
        rig.append(bytes(500_000))
    bytes_read.clear()
    rig.restart(clean=False)
    assert 500_000 < sum(bytes_read) < 600_000
    assert (rig.log.end_offset, rig.log.notes) == (33, [])


@pytest.mark.parametrize("clean", [True, False])
def test_a_restart_finds_the_segments_as_they_were(rig, clean):
    rig.fill(3, batches=7)
    rig.flush()
    rig.log.roll()
    expected = [
        (s.size, s.next_offset, s.first_timestamp, s.max_timestamp) for s in rig.log.segments
    ]
    indexes = [list(index.entries()) for s in rig.log.segments for index in s.indexes]
    rig.restart(clean)
    segments = rig.log.segments
    assert [
        (s.size, s.next_offset, s.first_timestamp, s.max_timestamp) for s in segments
    ] == expected
    assert [list(index.entries()) for s in segments for index in s.indexes] == indexes


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("suffix", [".index", ".timeindex"])
@pytest.mark.parametrize("base", [10, 20], ids=["closed", "active"])
def test_a_bad_index_is_rebuilt_after_a_clean_stop(rig, base, suffix, harm):
    rig.fill(3)
    rig.stop()
    before = files_under(rig.path)
    HARMS[harm](rig.file(base, suffix))
    rig.start()
    assert find_time(rig.log, NOW + base + 9, 30) == (base + 9, NOW + base + 9)
    assert rig.findings() == ([] if harm == "padded" else [Finding.REBUILT_INDEX])
    rig.stop()
    assert files_under(rig.path) == before


@pytest.mark.parametrize("suffix", [".index", ".timeindex"])
@pytest.mark.parametrize("base", [0, 40], ids=["closed", "active"])
def test_damage_inside_an_index_misleads_nobody_and_is_repaired(rig, base, suffix):
    rig.fill(2, batches=40)
    rig.stop()
    before = rig.file(base, suffix).read_bytes()
    overwrite(rig.file(base, suffix), 24, b"\0\0\0\x05\0\0\0\x11" * 3)
    rig.start()
    assert prepare_repair(rig.log) is None
    for offset in range(80):
        assert rig.log.read(offset, 1, 80).read().endswith(b"%05d\0" % offset)
        assert find_time(rig.log, NOW + offset, 80) == (offset, NOW + offset)
    job = prepare_repair(rig.log)
    job.run()
    rig.append(b"meanwhile", timestamp=NOW + 80)
    assert job.finish() == [str(rig.file(base))]
    assert rig.log.wants_flush and prepare_repair(rig.log) is None
    rig.restart()
    assert rig.file(base, suffix).read_bytes().startswith(before[:-12])
    assert (rig.offsets(), rig.log.notes) == (list(range(81)), [])


@pytest.mark.parametrize("harm", ["torn", "zeroed", "noise", "all indexes missing"])
def test_a_bad_transaction_index_is_rebuilt(rig, harm):
    for sequence in range(3):
        rig.append(
            b"v", producer_id=1, producer_epoch=0, base_sequence=sequence, transactional=True
        )
        rig.log.roll()
        rig.end_transaction(1, committed=False)
    rig.stop()
    before = files_under(rig.path)
    if harm in HARMS:
        HARMS[harm](rig.file(3, ".txnindex"))
    else:
        for path in rig.path.glob("*index"):
            path.unlink()
    rig.start()
    assert [abort.first_offset for abort in rig.log.aborted_transactions(0, 6)] == [0, 2, 4]
    assert files_under(rig.path) == before


@pytest.mark.parametrize("harm", ["missing", "emptied", "torn", "noise"])
def test_bad_snapshots_and_epochs_are_made_good_from_the_batches(rig, harm):
    for rig.epoch in range(3):
        rig.log.roll()
        rig.append(b"v", producer_id=1, producer_epoch=0, base_sequence=rig.epoch)
    rig.stop()
    HARMS[harm](rig.file(3, ".snapshot"))
    HARMS[harm](rig.path / "leader-epoch-checkpoint")
    rig.start()
    assert rig.log.epochs.entries == ((0, 0), (1, 1), (2, 2))
    assert rig.append(b"v", producer_id=1, producer_epoch=0, base_sequence=2).duplicate


def test_recovery_claims_no_sync_and_records_epoch_zero(rig):
    """KAFKA-10101 and KAFKA-10432."""
    rig.fill(2)
    rig.restart(clean=False)
    assert (rig.log.recovery_point, rig.log.end_offset) == (0, 20)
    assert rig.log.epochs.entries == ((0, 0),)
    assert rig.log.wants_flush


@pytest.mark.parametrize("kept", [1, 11, 12, 60, 61, SIZE - 1])
@pytest.mark.parametrize("padding", [0, 5000])
def test_a_torn_tail_is_cut_off(rig, kept, padding):
    rig.fill(2)
    os.truncate(rig.file(10), 9 * SIZE + min(kept, SIZE - 2))
    os.truncate(rig.file(10), rig.file(10).stat().st_size + padding)
    rig.start()
    (note,) = rig.log.notes
    assert (note.finding, note.position) == (Finding.CUT_TAIL, 9 * SIZE)
    assert rig.file(10).stat().st_size == 9 * SIZE
    assert not (rig.root / "quarantine").exists()
    assert rig.append(b"next").base_offset == 19


def test_a_batch_inside_a_torn_records_value_is_not_taken_for_one(rig):
    rig.append(b"first")
    inner = batch_of(b"forged")
    inner[7] = 5
    rig.append(bytes(inner) + b"and more")
    os.truncate(rig.file(0), rig.file(0).stat().st_size - 4)
    rig.start()
    assert (rig.offsets(), rig.findings()) == ([0], [Finding.CUT_TAIL])


@pytest.mark.parametrize("lost", [10, 14, 20, 24])
@pytest.mark.parametrize(
    "byte", [0, 8, 11, 16, 18, SIZE - 3], ids=["offset", "huge", "length", "magic", "crc", "value"]
)
def test_other_damage_is_quarantined_and_all_else_stays(rig, lost, byte):
    rig.fill(3)
    path, position = rig.file(lost // 10 * 10), lost % 10 * SIZE
    overwrite(path, position + byte, b"\x7e")
    damaged = path.read_bytes()[position : position + SIZE]
    rig.start()
    expected = [offset for offset in range(30) if offset != lost]
    assert rig.offsets() == expected
    (note,) = rig.log.notes
    assert (note.finding, note.file, note.position) == (Finding.QUARANTINED, str(path), position)
    assert Path(note.moved_to).parent == rig.root / "quarantine" / "events-0"
    assert Path(note.moved_to).read_bytes() == damaged
    assert rig.log.read(lost, 1, 30).next_offset == lost + 2
    rig.restart()
    assert (rig.offsets(), rig.log.notes) == (expected, [])


def test_synced_offsets_that_are_lost_are_not_given_out_again(rig):
    rig.fill(1)
    rig.append(b"v", producer_id=1, producer_epoch=0, base_sequence=0)
    rig.stop()
    os.truncate(rig.file(0), 8 * SIZE + 30)
    rig.start()
    assert [(loss.first_offset, loss.end_offset) for loss in rig.log.losses] == [(8, 11)]
    appended = rig.append(b"v", producer_id=1, producer_epoch=0, base_sequence=0)
    assert (appended.base_offset, appended.duplicate) == (11, False)
    assert rig.offsets() == [*range(8), 11]


def test_a_closed_segment_that_lost_its_end_is_reported(rig):
    rig.fill(2)
    os.truncate(rig.file(0), 6 * SIZE)
    rig.start()
    assert [(note.finding, note.offset) for note in rig.log.notes] == [(Finding.MISSING_OFFSETS, 6)]
    assert rig.offsets() == [*range(6), *range(10, 20)]


@pytest.mark.parametrize("torn", [0, 30])
def test_an_empty_segment_that_outlived_the_unsynced_end_before_it_leaves_no_gap(rig, torn):
    rig.fill(1)
    rig.log.roll()
    rig.append(b"00010")
    os.truncate(rig.file(0), 6 * SIZE + torn)
    os.truncate(rig.file(10), torn)
    rig.start()
    assert (rig.findings(), rig.bases()) == ([Finding.CUT_TAIL] * bool(torn), [0])
    assert rig.append(b"v").base_offset == 6


def test_a_log_that_ends_before_its_start_begins_anew_there(rig):
    rig.append(b"00000", producer_id=1, producer_epoch=0, base_sequence=0, transactional=True)
    rig.fill(1)
    rig.log.raise_start_offset(8)
    rig.checkpoint()
    os.truncate(rig.file(0), SIZE)
    rig.start()
    rig.append(b"v")
    assert (rig.bases(), rig.offsets(), rig.log.last_stable_offset) == ([8], [8], 9)


def test_leftovers_go_and_strangers_stay(rig):
    rig.fill(1)
    leftovers = [rig.file(5, suffix) for suffix in (".log.deleted", ".index", ".log.cleaned")]
    strangers = [rig.path / "notes.txt", rig.file(0, ".log.bak")]
    for path in leftovers + strangers:
        path.write_bytes(b"x")
    rig.start()
    assert [path for path in leftovers + strangers if path.exists()] == strangers


def test_a_log_opens_and_closes_on_a_full_disk(start):
    rig = start(FullDisk())
    rig.fill(3)
    rig.flush()
    rig.fill(2)
    rig.file(0, ".index").unlink()
    os.truncate(rig.file(40), 9 * SIZE + 5)
    rig.files.full = True
    rig.start()
    assert rig.offsets() == list(range(49))
    rig.flush(closing=True)
    rig.directory.mark_clean()
    rig.start()
    assert find_time(rig.log, NOW + 47, 49) == (47, NOW + 47)
    rig.files.full = False
    rig.restart()
    rig.restart()
    assert (rig.offsets(), rig.log.notes) == (list(range(49)), [])


def test_damage_is_left_in_place_until_there_is_room_to_keep_it(start):
    rig = start(FullDisk())
    rig.fill(1)
    overwrite(rig.file(0), 3 * SIZE + 70, b"!")
    before = rig.file(0).read_bytes()
    rig.files.full = True
    with pytest.raises(OSError, match="No space"):
        rig.start()
    assert rig.file(0).read_bytes() == before
    rig.files.full = False
    assert len(rig.start().offsets()) == 9


def test_a_gap_that_was_never_synced_is_no_loss_even_if_its_first_flush_is_cut_short(start):
    class NoRoomForManifest(FullDisk):
        is_armed = False

        def create(self, path):
            self.full = "manifest" in path and self.is_armed
            return super().create(path)

    rig = start(files := NoRoomForManifest())
    rig.fill(1)
    rig.flush(closing=True)
    rig.fill(2)
    os.truncate(rig.file(0), 15 * SIZE)
    rig.start()
    files.is_armed = True
    rig.flush(closing=True)
    files.is_armed = files.full = False
    assert (rig.start().offsets(), rig.log.losses) == ([*range(15), *range(20, 30)], ())


@pytest.mark.parametrize("hole", [bytes(SIZE), b"?"], ids=["zeros", "noise"])
def test_a_hole_that_a_power_cut_leaves_before_an_unsynced_batch_is_no_loss(rig, hole):
    rig.fill(1)
    rig.flush()
    rig.checkpoint()
    rig.fill(1)
    overwrite(rig.file(0), 13 * SIZE - len(hole), hole)
    for clean in (False, False, True):
        rig.restart(clean)
        assert (rig.offsets(), rig.log.losses) == ([*range(12), *range(13, 20)], ())
        rig.checkpoint()
