"""When a data directory counts as full, and what becomes of its reserve."""

import errno
import os

import pytest
from structlog.testing import capture_logs

from broker.replicas.volume import Volume
from storage.clock import Clock
from storage.directory.directory import LogDirectory
from storage.directory.reserve import RESERVE_FILE
from storage.fs.files import Files, Space
from storage.fs.folder import OpenFiles

TOTAL, RESERVE = 64_000, 8000


class SmallDisk(Files):
    taken = 0  # by others
    failure = None

    def space(self, path):
        return Space(TOTAL, TOTAL - self.taken - sum(e.stat().st_size for e in os.scandir(path)))

    def allocate(self, file, size):
        if self.failure:
            raise OSError(self.failure, os.strerror(self.failure))
        super().allocate(file, size)


def volume_on(disk, path):
    return Volume(LogDirectory(str(path), disk, OpenFiles(4), Clock()))


def test_the_reserve_is_drawn_on_while_the_disk_is_full_and_then_made_whole(tmp_path):
    volume = volume_on(disk := SmallDisk(), tmp_path)
    states = []
    for disk.taken in (0, TOTAL - RESERVE, TOTAL - RESERVE - 2000, 0):
        volume.check()
        states.append((volume.full, (tmp_path / RESERVE_FILE).stat().st_size))
    assert states == [(False, 8000), (True, 4000), (True, 4000), (False, 8000)]


@pytest.mark.parametrize(
    ("failure", "is_full"),
    [(errno.ENOSPC, True), (errno.EDQUOT, True), (errno.EACCES, False), (errno.EMFILE, False)],
)
def test_only_a_lack_of_room_for_the_reserve_refuses_writes(tmp_path, failure, is_full):
    volume = volume_on(disk := SmallDisk(), tmp_path)
    disk.failure = failure
    with capture_logs() as logged:
        volume.check()
        volume.check()
    assert volume.full == is_full
    assert len(logged) == 1
    disk.failure = None
    volume.check()
    assert not volume.full and (tmp_path / RESERVE_FILE).stat().st_size == RESERVE


def test_a_mount_that_reports_no_size_is_not_taken_to_be_full(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: (0, 0, 0))
    volume = volume_on(Files(), tmp_path)
    volume.check()
    assert not volume.full and volume.free_bytes() > 1 << 40
