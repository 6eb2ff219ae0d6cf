"""The calls that differ between systems, as this one has them and as the others do."""

import errno
import fcntl
import os
import socket
import zlib
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from storage.fs import platform
from storage.fs.files import Files

CONTENT = bytes(range(256)) * 4096


@pytest.fixture(params=["native", "portable"])
def system(request, monkeypatch):
    if request.param == "portable":
        for name in ("sendfile", "fdatasync", "pwritev", "posix_fallocate", "RWF_NOWAIT"):
            monkeypatch.delattr(os, name, raising=False)
        monkeypatch.delattr(fcntl, "F_FULLFSYNC", raising=False)
        # macOS 14 has this command as well. Linux refuses its number, as macOS does Linux's struct.
        monkeypatch.setattr(fcntl, "F_OFD_SETLK", 90, raising=False)
        monkeypatch.setattr(platform, "sys", SimpleNamespace(platform="darwin"))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    with open(tmp_path / "file", "r+b") as opened:
        yield opened


def test_a_range_arrives_whole_through_a_socket_that_fills(system, file):
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.setblocking(False)
        position, received, was_full = 100, b"", False
        while len(received) < len(CONTENT) - 100:
            left = len(CONTENT) - position
            if left and (sent := platform.sendfile(sender.fileno(), file.fileno(), position, left)):
                position += sent
            else:
                was_full |= left > 0
                received += receiver.recv(1 << 20)
        assert received == CONTENT[100:] and was_full
        with pytest.raises(OSError, match="file ends"):
            platform.sendfile(sender.fileno(), file.fileno(), position, 1)


def test_pieces_are_written_back_to_back(system, file):
    Files().write(Files().open(file.name), [b"one", bytearray(b"two"), memoryview(b"three")], 7)
    assert file.read() == CONTENT[:7] + b"onetwothree" + CONTENT[18:]


@pytest.mark.parametrize("data", [b"onetwothree", [b"one", b"two", b"three"]])
def test_a_write_that_stops_short_goes_on(monkeypatch, file, data):
    pwrite = os.pwrite
    monkeypatch.delattr(os, "pwritev", raising=False)
    monkeypatch.setattr(os, "pwrite", lambda fd, content, at: pwrite(fd, content[:4], at))
    Files().write(Files().open(file.name), data, 7)
    assert file.read() == CONTENT[:7] + b"onetwothree" + CONTENT[18:]


def test_what_was_just_written_is_cached(system, file):
    assert platform.is_cached(file.fileno(), 0, len(CONTENT))


def test_a_range_can_be_brought_into_the_cache(system, file):
    os.fsync(file.fileno())
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    platform.bring_into_cache(file.fileno(), 100, len(CONTENT))  # which runs past the end
    assert platform.is_cached(file.fileno(), 100, len(CONTENT) - 100)


def test_a_lock_lasts_until_its_file_is_closed(system, file):
    with open(file.name, "r+b") as other:
        assert platform.try_lock(file.fileno())
        assert not platform.try_lock(other.fileno())
        file.close()
        assert platform.try_lock(other.fileno())


@pytest.mark.parametrize("sync", [platform.sync_data, platform.sync_directory])
def test_a_failed_sync_is_not_hidden(system, file, sync):
    sync(file.fileno())
    with pytest.raises(OSError, match="Bad file descriptor"):
        sync(2**20)


def test_only_a_directory_may_go_without_a_sync(system, monkeypatch, file):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.EINVAL, "Invalid argument")))
    monkeypatch.delattr(os, "fdatasync", raising=False)
    monkeypatch.delattr(fcntl, "F_FULLFSYNC", raising=False)
    platform.sync_directory(file.fileno())
    with pytest.raises(OSError, match="Invalid argument"):
        platform.sync_data(file.fileno())


@pytest.mark.parametrize("refusal", [errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS])
def test_without_fallocate_a_file_is_filled_with_what_cannot_be_compressed(
    monkeypatch, file, refusal
):
    refuse = Mock(side_effect=OSError(refusal, ""))
    monkeypatch.setattr(os, "posix_fallocate", refuse, raising=False)
    Files().allocate(Files().open(file.name), len(CONTENT) + 1_500_000)
    assert file.read(len(CONTENT)) == CONTENT
    assert len(added := file.read()) == 1_500_000 <= len(zlib.compress(added, 1))


@pytest.mark.parametrize("sync", [platform.sync_data, platform.sync_directory])
@pytest.mark.parametrize(("failure", "calls"), [(0, ["full"]), (errno.ENOTSUP, ["full", "plain"])])
def test_macos_syncs_through_the_drives_cache_where_it_can(monkeypatch, sync, failure, calls):
    made = []

    def full_sync(fd, command):
        made.append("full")
        if failure:
            raise OSError(failure, "")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.delattr(os, "fdatasync", raising=False)
    monkeypatch.setattr(os, "fsync", lambda fd: made.append("plain"))
    sync(0)
    assert made == calls
