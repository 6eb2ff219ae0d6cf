import errno
import os
import shutil

import pytest

from storage.journal.journal import MAX_LOG_BYTES
from storage.log.notes import Finding
from tests.storage.journal.rig import checkpoint, commit, journal_paths
from tests.storage.rig import (
    PARTITION,
    TOPIC_ID,
    FullDisk,
    batch_of,
    overwrite,
)

SIZE = len(batch_of(b"00000"))


def committed(rig, value):
    rig.append(value)
    assert commit(rig.directory) == {rig.log}


def values(rig):
    return [record.value for record in rig.records()]


def test_no_file_is_made_before_the_first_commit(rig):
    rig.append(b"a")
    assert not journal_paths(rig.root) and rig.log.durability.synced_offset == 0
    commit(rig.directory)
    assert len(journal_paths(rig.root)) == 1
    assert (rig.log.durability.synced_offset, rig.log.recovery_point) == (1, 0)


def test_replay_makes_the_folder_and_its_segments_again(rig):
    rig.fill(3)
    commit(rig.directory)
    shutil.rmtree(rig.path)
    rig.open_directory()
    rig.log = rig.directory.open_log(PARTITION, rig.config, 1, TOPIC_ID)
    assert (rig.offsets(), rig.bases(), rig.findings()) == (list(range(30)), [0, 10, 20], [])


def test_writes_after_one_that_was_left_out_wait_for_the_segments_own_sync(rig):
    rig.append(b"small")
    rig.append(bytes(MAX_LOG_BYTES))
    rig.append(b"small")
    assert not commit(rig.directory)
    rig.flush()
    committed(rig, b"small")


def test_a_log_with_write_caching_is_left_out(start):
    rig = start(write_caching=True)
    rig.append(b"a")
    assert not commit(rig.directory) and not rig.directory.journal.holds(rig.log.id)


def test_it_holds_a_segment_from_the_write_to_the_end_of_a_checkpoint(rig):
    journal = rig.directory.journal
    rig.fill(1)
    rig.log.roll()
    rig.flush()
    commit(rig.directory)
    rig.append(b"a")
    for step in (lambda: commit(rig.directory), journal.close_file, lambda: None):
        assert journal.holds(rig.log.id, 11) and not journal.holds(rig.log.id, 10)
        step()
    checkpoint(rig.directory, [rig.log])
    assert not journal.holds(rig.log.id) and not journal_paths(rig.root)


def test_two_files_take_turns_while_commits_go_on_during_checkpoints(rig):
    committed(rig, b"first")
    inodes, held = set(), []
    for _ in range(5):
        job = rig.directory.journal.prepare_checkpoint(keep_spare=True)
        committed(rig, b"meanwhile")
        rig.flush()
        job.run()
        job.finish()
        held += [path.open() for path in journal_paths(rig.root)]  # so no inode is used again
    for file in held:
        with file:
            inodes.add(os.fstat(file.fileno()).st_ino)
    assert len(inodes) == 2
    checkpoint(rig.directory, [rig.log], keep_spare=True)
    checkpoint(rig.directory, [rig.log])
    assert not journal_paths(rig.root)


def test_the_entries_of_a_log_that_cannot_be_flushed_move_to_a_file_of_their_own(rig):
    other = rig.directory.create_log(PARTITION._replace(partition=1), TOPIC_ID, rig.config)
    offline, rig.log = rig.log, other
    committed(rig, b"of another log")
    rig.log = offline
    committed(rig, b"kept")
    checkpoint(rig.directory, [other], kept=[offline.id])
    (copy,) = journal_paths(rig.root)
    assert b"of another log" not in copy.read_bytes()
    checkpoint(rig.directory, [other], kept=[offline.id])
    assert journal_paths(rig.root) == [copy]
    os.truncate(rig.file(0), 0)
    assert values(rig.start()) == [b"kept"]


def test_that_file_goes_in_the_end_although_it_was_kept_as_the_spare_one(rig):
    committed(rig, b"kept")
    checkpoint(rig.directory, [], kept=[rig.log.id])
    checkpoint(rig.directory, [rig.log], keep_spare=True)
    checkpoint(rig.directory, [rig.log])
    assert not journal_paths(rig.root)


def test_a_checkpoint_that_has_no_room_for_that_file_frees_nothing(start):
    rig = start(files := FullDisk())
    committed(rig, b"kept")
    before, files.full = journal_paths(rig.root), True
    with pytest.raises(OSError, match="No space"):
        checkpoint(rig.directory, [], kept=[rig.log.id])
    assert journal_paths(rig.root) == before


def test_on_a_full_disk_replay_succeeds_only_if_the_bytes_are_there(start):
    rig = start(files := FullDisk())
    committed(rig, b"a")
    files.full = True
    assert values(rig.start()) == [b"a"]
    os.truncate(rig.file(0), 0)
    with pytest.raises(OSError, match="No space"):
        rig.start()
    files.full = False
    assert values(rig.start()) == [b"a"]


def test_a_failed_commit_promises_nothing(rig, monkeypatch):
    def fail(file):
        raise OSError(errno.EIO, "Input/output error")

    rig.append(b"a")
    monkeypatch.setattr(rig.files, "sync", fail)
    with pytest.raises(OSError, match="Input/output"):
        commit(rig.directory)
    assert rig.log.durability.synced_offset == 0 and rig.directory.journal.holds(rig.log.id)


@pytest.mark.parametrize("lost", [0, 1])
def test_a_second_replay_spares_what_recovery_has_moved_past_damage(rig, lost):
    rig.fill(1, batches=3)
    rig.flush()
    commit(rig.directory)
    for snapshot in rig.path.glob("*.snapshot"):
        snapshot.unlink()
    committed(rig, b"in the journal")
    rig.append(b"in the segment alone")
    rig.flush()
    overwrite(rig.file(0), lost * SIZE + 18, b"\x7e")
    for _ in range(2):
        assert rig.start().offsets() == [offset for offset in range(5) if offset != lost]
        assert Finding.QUARANTINED in rig.findings()


def test_a_damaged_frame_is_reported_and_the_segment_makes_up_for_it(rig):
    for value in (b"first", b"second"):
        committed(rig, value)
    (path,) = journal_paths(rig.root)
    overwrite(path, 40, b"\x7e")
    assert values(rig.start()) == [b"first", b"second"]
    assert rig.directory.journal.damage == [(str(path), 0)]
