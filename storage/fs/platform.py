"""The system calls that differ between Linux and macOS, each with a portable fallback."""

import errno
import fcntl
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

_COPY_BYTES = 256 * 1024
_MAX_PIECES = 1024  # in one system call
_M_ARENA_MAX = -8
_UNSUPPORTED = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL, errno.ENOTTY}


def sync_data(fd: int) -> None:
    """Returns once the file's bytes and size would survive a power cut."""
    if not _sync_through_drive_cache(fd):
        getattr(os, "fdatasync", os.fsync)(fd)


def sync_directory(fd: int) -> None:
    """Returns once the directory's names would survive a power cut."""
    if not _sync_through_drive_cache(fd):
        with _unless_unsupported():  # SMB and some FUSE mounts, where the server keeps the names
            os.fsync(fd)


def _sync_through_drive_cache(fd: int) -> bool:
    """On macOS a plain fsync stops at the drive's cache. Some file systems offer nothing more."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with _unless_unsupported():
            fcntl.fcntl(fd, full_sync)
            return True
    return False


def allocate(fd: int, size: int) -> bool:
    """Gives a file `size` bytes of the disk without writing them. False if the system cannot."""
    if hasattr(os, "posix_fallocate"):
        with _unless_unsupported():
            os.posix_fallocate(fd, 0, size)
            return True
    return False


def write_pieces(fd: int, pieces: Sequence[bytes | bytearray | memoryview], position: int) -> int:
    """Writes pieces back to back. Returns how many bytes went, which may not be all."""
    if hasattr(os, "pwritev") and len(pieces) <= _MAX_PIECES:
        return os.pwritev(fd, pieces, position)
    return os.pwrite(fd, b"".join(pieces), position)


def try_lock(fd: int) -> bool:
    """Locks a file until it is closed, against Kafka and other brokers, even in this process."""
    try:
        if sys.platform == "linux":  # macOS has F_OFD_SETLK too, with another `struct flock`
            whole_file = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            fcntl.fcntl(fd, fcntl.F_OFD_SETLK, whole_file)
        else:  # on macOS this kind conflicts with the JVM's as well
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def sendfile(socket_fd: int, file_fd: int, position: int, count: int) -> int:
    """Sends up to `count` > 0 bytes. Returns how many went, which is 0 if the socket is full."""
    try:
        sent = _send(socket_fd, file_fd, position, count)
    except BlockingIOError:
        return 0
    if not sent:
        raise OSError(errno.EIO, f"the file ends before position {position}")
    return sent


def _send(socket_fd: int, file_fd: int, position: int, count: int) -> int:
    if hasattr(os, "sendfile"):
        try:
            return os.sendfile(socket_fd, file_fd, position, count)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    return os.write(socket_fd, os.pread(file_fd, min(count, _COPY_BYTES), position))


def is_cached(fd: int, position: int, count: int) -> bool:
    """Whether both ends of a range are in the page cache. True where the system cannot tell."""
    if no_wait := getattr(os, "RWF_NOWAIT", None):
        probe = [bytearray(1)]
        with suppress(OSError):  # tmpfs does not support the flag, and is always cached
            try:
                os.preadv(fd, probe, position, no_wait)
                os.preadv(fd, probe, position + count - 1, no_wait)
            except BlockingIOError:
                return False
    return True


def bring_into_cache(fd: int, position: int, count: int) -> None:
    """Returns when a range is in the page cache. Blocks."""
    if hasattr(os, "sendfile"):
        # This copies nothing, where a read spends more on the copy than on the disk. macOS refuses.
        with suppress(OSError), open(os.devnull, "wb", buffering=0) as nowhere:
            os.sendfile(nowhere.fileno(), fd, position, count)
            return
    os.pread(fd, count, position)


@contextmanager
def sparing_cache(fd: int, position: int, count: int) -> Iterator[None]:
    """Around a read that no reader wants: what it brings into the page cache is dropped again."""
    was_cached = is_cached(fd, position, count)
    yield
    if not was_cached and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(fd, position, count, os.POSIX_FADV_DONTNEED)


@contextmanager
def _unless_unsupported() -> Iterator[None]:
    """Leaves the block if this file system lacks a call that it makes."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def share_heap() -> None:
    """Call it before threads start. Otherwise glibc keeps what each frees for that one alone."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # musl has one heap anyway
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
