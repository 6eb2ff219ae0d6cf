"""The system calls that differ between Linux and macOS, each with a portable fallback."""

import errno
import fcntl
import os
import struct
from collections.abc import Sequence
from contextlib import suppress

_COPY_BYTES = 256 * 1024


def sync_data(fd: int) -> None:
    """Returns once the file's bytes and size would survive a power cut."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        # On macOS a plain fsync stops at the drive's cache. Some file systems offer nothing more.
        try:
            fcntl.fcntl(fd, full_sync)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
        else:
            return
    getattr(os, "fdatasync", os.fsync)(fd)


def write_pieces(fd: int, pieces: Sequence[bytes | bytearray | memoryview], position: int) -> int:
    """Writes up to 1,024 pieces back to back. Returns how many bytes went, which may not be all."""
    if hasattr(os, "pwritev"):
        return os.pwritev(fd, pieces, position)
    return os.pwrite(fd, b"".join(pieces), position)


def try_lock(fd: int) -> bool:
    """Locks a file until it is closed, against Kafka and other brokers, even in this process."""
    try:
        if command := getattr(fcntl, "F_OFD_SETLK", None):
            fcntl.fcntl(fd, command, struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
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
            if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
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
