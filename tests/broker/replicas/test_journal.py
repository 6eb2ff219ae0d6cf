"""The writer, the flusher and the journal's checkpoints, in a broker within this process."""

import asyncio
import errno
import os
from pathlib import Path

import pytest

from broker.replicas import data_directories, journal_checkpoints
from harness.waiting import eventually
from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import read_header
from storage.directory import directory
from storage.journal import journal
from storage.log.validation import FROM_CLIENT, ValidBatch
from tests.broker.cleanup.rig import Rig
from tests.storage.journal.rig import journal_paths
from tests.storage.rig import QuickFiles, batch_of


class FailingFiles(QuickFiles):
    def __init__(self):
        self.failing_syncs = set()  # inodes
        self.synced = []  # likewise
        self.fills = False  # for one write, as the reserve then makes room

    def write(self, file, data, position):
        if self.fills:
            self.fills = False
            raise OSError(errno.ENOSPC, "No space left on device")
        super().write(file, data, position)

    def sync(self, file):
        self.synced.append(inode := os.fstat(file.fd).st_ino)
        if inode in self.failing_syncs:
            raise OSError(errno.EIO, "Input/output error")


@pytest.fixture
def files(monkeypatch):
    files = FailingFiles()
    monkeypatch.setattr(data_directories, "Files", lambda: files)
    return files


@pytest.fixture
async def rig(tmp_path, files):
    rig = await Rig(tmp_path / "data", {"cordwood.write.caching": "false"}).start()
    await rig.create("events", partitions=2)
    yield rig
    await rig.stop()


async def write(rig, value, index=0):
    rig.put("events", f"k={value}", index=index)
    partition = rig.partition("events", index)
    await partition.committed(partition.log.end_offset)
    return partition


def inode_of(partition):
    return os.stat(partition.log.segments[-1].file.path).st_ino


def in_journal(rig, content):
    return any(name.endswith((".journal", ".spare")) for name in rig.files_with(content))


def queue(rig, indexes):
    outcomes = []
    for index in indexes:
        batch = batch_of(b"x")
        valid = ValidBatch(batch, read_header(batch), FROM_CLIENT)
        rig.partition("events", index).queue(valid, outcomes.append)
    return outcomes


async def test_the_batches_of_one_turn_share_one_sync(rig, files):
    files.synced.clear()
    outcomes = queue(rig, [0, 1, 0, 1])
    await eventually(lambda: all(each.log.high_watermark == 2 for each in rig.partitions.all()))
    assert [each.base_offset for each in outcomes] == [0, 1, 0, 1]
    assert files.synced == [path.stat().st_ino for path in journal_paths(rig.path)]


@pytest.mark.parametrize("stored", [0, 1], ids=["a segment's first batch", "batches in one write"])
async def test_a_disk_that_fills_within_a_turn_refuses_the_rest_and_spares_the_reserve(
    rig, files, stored
):
    rig.partitions.volumes[0].check()
    for index in [0, 1] * stored:
        await write(rig, "v", index)
    reserve = rig.path / ".reserve"
    whole, files.fills = reserve.stat().st_size, True
    outcomes = queue(rig, [0, 0, 1, 1])
    await eventually(lambda: len(outcomes) == 4)
    assert [each.code for each in outcomes] == [ErrorCode.KAFKA_STORAGE_ERROR] * 4
    assert [each.log.end_offset for each in rig.partitions.all()] == [stored] * 2
    assert reserve.stat().st_size == whole // 2


async def test_on_a_full_disk_logs_sync_their_own_segments(rig, files):
    rig.partitions.volumes[0].ran_out()
    partition = await write(rig, "v")
    assert inode_of(partition) in files.synced and not journal_paths(rig.path)


async def test_a_commit_that_finds_no_room_is_made_up_for_in_the_segment(rig, files):
    await write(rig, "first")
    rig.put("events", "k=second")
    files.fills, partition = True, rig.partition("events")
    await partition.committed(2)
    assert partition.log.recovery_point == 2 and partition.volume.full
    await eventually(lambda: not journal_paths(rig.path))


async def test_all_who_ask_during_a_flush_share_the_next(rig, files):
    partition = await write(rig, "first")
    partition.request_flush()
    await asyncio.sleep(0)  # in which that one begins
    rig.put("events", "k=second")
    await asyncio.gather(*(partition.flush() for _ in range(5)))
    assert (files.synced.count(inode_of(partition)), partition.log.recovery_point) == (2, 2)


async def test_a_release_takes_in_what_is_not_yet_committed(rig):
    rig.put("events", "k=secret")
    partition = rig.partition("events")
    await partition.journal.release(partition.log.id)
    assert partition.log.recovery_point == 1 and not journal_paths(rig.path)


async def test_a_release_of_older_segments_alone_leaves_the_journal_as_it_is(rig):
    partition = await write(rig, "v")
    await partition.journal.release(partition.log.id, below=0)
    assert journal_paths(rig.path)


async def test_a_follower_is_cut_back_only_once_the_journal_has_none_of_it(rig):
    partition = await write(rig, "committed")
    rig.put("events", "k=waiting")
    async with partition.cutting_back():
        assert partition.online and not journal_paths(rig.path)


async def test_files_are_removed_on_time_although_they_keep_filling(rig, monkeypatch):
    monkeypatch.setattr(journal_checkpoints, "EMPTY_SECONDS", 0.3)
    monkeypatch.setattr(journal, "MAX_FILE_BYTES", 1)
    await rig.restart()
    await write(rig, "x" * 20_000 + "at the end of a long frame")  # which no later one covers
    for _ in range(20_000):
        await write(rig, "v")
        await eventually(lambda: list(rig.path.glob("*.spare")) or not journal_paths(rig.path))
        async with rig.partition("events").journal._running:
            if not in_journal(rig, b"at the end of a long frame"):
                return
    pytest.fail("the bytes stayed in a reused file")


async def test_after_a_failed_sync_a_checkpoint_writes_the_segment_again(rig, files):
    partition = await write(rig, "acknowledged")
    files.failing_syncs.add(inode_of(partition))
    with pytest.raises(KafkaError):
        await partition.flush()
    files.failing_syncs.clear()
    segment = Path(partition.log.segments[0].file.path)
    segment.write_bytes(b"")  # as the kernel drops pages that it could not write
    await partition.journal.empty()
    assert rig.files_with(b"acknowledged") == [segment.name]


@pytest.mark.parametrize("how", ["its syncs fail", "it cannot be opened"])
async def test_an_offline_partition_keeps_its_entries_and_holds_up_no_other(
    rig, files, monkeypatch, how
):
    def unreadable(folder, *arguments, original=directory.recover_log):
        if folder.path.endswith("-0"):
            raise OSError(errno.EIO, "Input/output error")
        return original(folder, *arguments)

    offline = await write(rig, "acknowledged")
    files.failing_syncs.add(inode_of(offline))
    with monkeypatch.context() as patches:
        if how == "it cannot be opened":
            patches.setattr(directory, "recover_log", unreadable)
            await rig.restart()
        other = await write(rig, "of the other", 1)
        await other.journal.release(other.log.id)
        assert in_journal(rig, b"acknowledged") and not in_journal(rig, b"of the other")
        with pytest.raises(KafkaError):
            await other.journal.release(offline.log.id)
        await rig.stop()
    assert not (rig.path / ".kafka_cleanshutdown").exists()
    files.failing_syncs.clear()
    os.truncate(offline.log.segments[0].file.path, 0)
    await rig.start()
    assert rig.stored("events") == [0] and not journal_paths(rig.path)
