"""The cache of descriptors never hides a write that has failed."""

import errno
from contextlib import nullcontext

import pytest

from storage.fs.files import Files
from storage.fs.folder import File, Folder, OpenFiles
from tests.storage.rig import overwrite

LIMIT = 4


class Forgetful(Files):
    """As on NFS, only the descriptor that took a write hears of its failure, and only once."""

    def __init__(self):
        self.failing, self.syncs, self.has_descriptors = set(), 0, True

    def open(self, path):
        if not self.has_descriptors:
            self.has_descriptors = True
            raise OSError(errno.EMFILE, "Too many open files")
        return super().open(path)

    def write(self, file, data, position):
        super().write(file, data, position)
        if data == b"doomed":
            self.failing.add(file)

    def sync(self, file):
        self.syncs += 1
        if file in self.failing:
            self.failing.remove(file)
            raise OSError(errno.EIO, "Input/output error")


@pytest.fixture
def folder(tmp_path):
    return Folder(str(tmp_path), Forgetful(), OpenFiles(LIMIT))


def opened(folder, name, content=None):
    (file := File(folder, str(name))).create()
    handle = file.open()
    if content:
        folder.files.write(handle, content, 0)
    return file


def crowd(folder):
    for number in range(3 * LIMIT):
        opened(folder, number, b"other")
    assert len(folder.open_files) == LIMIT and not folder.files.syncs


def crowd_out(file):
    crowd(file.folder)


def leave_idle(file):
    for _ in range(3):
        for each in file.folder.open_files.close_idle():
            each.sync_before_close()
    assert file.handle is None


def run_out_of_descriptors(file):
    file.folder.files.has_descriptors = False
    opened(file.folder, "other")
    assert file.handle is None


@pytest.mark.parametrize("event", [crowd_out, leave_idle, run_out_of_descriptors, File.close])
def test_a_failed_write_is_reported_by_the_next_sync(folder, event):
    event(file := opened(folder, "segment", b"doomed"))
    with pytest.raises(OSError, match="Input/output"):
        file.sync()
    file.sync()


def append(file, *pieces):
    file.folder.files.write(file.open(), list(pieces), file.open().size())


@pytest.mark.parametrize("lost", [None, 0, 5, 8])
def test_writes_to_more_files_than_stay_open_are_read_back(folder, lost):
    crowd(folder)
    file = opened(folder, "segment", b"one")
    crowd(folder)
    append(file, b"two", b"six")
    crowd(folder)
    assert file.handle is None
    if lost is not None:
        overwrite(file.path, lost, b"\0")
    with nullcontext() if lost is None else pytest.raises(OSError, match="did not reach the disk"):
        file.sync()


def test_bytes_that_were_cut_or_written_over_are_not_looked_for(folder):
    crowd(folder)
    file = opened(folder, "segment", b"first")
    file.truncate(2)
    append(file, b"second")
    file.sync()
    append(file, b"third")
    folder.files.write(file.open(), b"over", 9)
    file.sync()
    append(file, b"fourth")
    file.create()
    file.sync()
    assert file.checks and folder.files.syncs == 3
