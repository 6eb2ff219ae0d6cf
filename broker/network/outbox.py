"""The replies that a connection owes, in the order of its requests."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial

from broker.network.frame_handler import Reply, Slot
from broker.runtime.workers import Workers
from storage.fs import platform
from storage.fs.files import FileRange

# Beyond this, a connection's next request waits until its replies have left.
MAX_QUEUED_BYTES = 256 << 10
# How much of a file goes out in one call, and in one turn of the loop.
CHUNK_BYTES = 1 << 20
TURN_BYTES = 2 << 20
# Both, for a replay from the disk: it is no slower in small pieces, and others wait less.
COLD_BYTES = 256 << 10
# Enough to make the transport watch a full socket for us.
BOOKMARK_BYTES = 4 << 10
ENCRYPTED_CHUNK_BYTES = 256 << 10


class Outbox:
    def __init__(
        self, transport: asyncio.Transport, workers: Workers, resume: Callable[[], None]
    ) -> None:
        """`resume` is called when a flush that stopped of its own accord can go on."""
        self.queue: deque[bytes | FileRange | Slot] = deque()
        self.socket_full = False
        self._transport = transport
        self._workers = workers
        self._resume = resume
        self._queued_bytes = 0
        self._queued_ranges = 0
        self._range_sent = 0  # of the range at the head of the queue
        self._range_warm = 0  # how far a thread has read it into the page cache
        self._resting = False
        self._socket_fd: int | None = None
        if transport.get_extra_info("sslcontext") is None:
            self._socket_fd = transport.get_extra_info("socket").fileno()
            # Then `socket_full` is false exactly when sendfile would overtake nothing.
            transport.set_write_buffer_limits(0, 0)

    def held(self) -> int:
        waiting = self._transport.get_write_buffer_size() if self.socket_full else 0
        return self._queued_bytes + waiting

    def is_congested(self) -> bool:
        return self.socket_full or self._queued_ranges > 0 or self._queued_bytes > MAX_QUEUED_BYTES

    def relieve(self) -> bool:
        self.flush()
        return not self.is_congested()

    def add(self, reply: Reply) -> None:
        if isinstance(reply, bytes):
            self._queued_bytes += len(reply)
            self.queue.append(reply)
        else:
            self._count(reply)
            self.queue.extend(reply)

    def drop_after(self, slot: Slot) -> None:
        while slot in self.queue and self.queue[-1] is not slot:
            self.queue.pop()

    def discard(self) -> None:
        self.queue.clear()
        self._queued_bytes = self._queued_ranges = 0

    def flush(self) -> bool:
        """Sends what is ready and fits. Returns whether anything left."""
        queue, sent = self.queue, 0
        while queue and self._is_open():
            if data := self._take_bytes():
                self._transport.write(data)
                sent += len(data)
            elif not queue or isinstance(head := queue[0], (bytes, Slot)):
                break
            elif sent >= (COLD_BYTES if head.cold else TURN_BYTES):
                self._resting = True
                asyncio.get_running_loop().call_soon(self._go_on)
            else:
                sent += self._send_from(head)
        return sent > 0

    def _is_open(self) -> bool:
        return not (self.socket_full or self._resting or self._transport.is_closing())

    def _count(self, parts: list[bytes | FileRange]) -> None:
        for part in parts:
            if isinstance(part, bytes):
                self._queued_bytes += len(part)
            else:
                self._queued_ranges += 1

    def _take_bytes(self) -> bytes:
        """Everything up to the next file range or unready reply, so that it takes one write."""
        queue, taken = self.queue, []
        while queue:
            head = queue[0]
            if isinstance(head, bytes):
                taken.append(head)
                queue.popleft()
            elif not isinstance(head, Slot) or head.reply is None:
                break
            elif isinstance(head.reply, bytes):
                self._queued_bytes += len(head.reply)
                queue[0] = head.reply
            else:
                self._count(head.reply)
                queue.popleft()
                queue.extendleft(reversed(head.reply))
        data = b"".join(taken)
        self._queued_bytes -= len(data)
        return data

    def _send_from(self, head: FileRange) -> int:
        position = head.position + self._range_sent
        count = min(head.size - self._range_sent, COLD_BYTES if head.cold else CHUNK_BYTES)
        try:
            if self._range_sent < self._range_warm:
                count = min(count, self._range_warm - self._range_sent)
            elif not platform.is_cached(head.file.fd, position, count):
                self._resting, self._range_warm = True, self._range_sent + count
                reading = self._workers.run(partial(head.file.bring_into_cache, position, count))
                reading.add_done_callback(self._go_on)
                return 0
            sent = self._send(head, position, count)
        except OSError:
            self._transport.abort()  # the frame is begun, so no error can be put in it
            return 0
        self._range_sent += sent
        if self._range_sent == head.size:
            self.queue.popleft()
            self._queued_ranges -= 1
            self._range_sent = self._range_warm = 0
        return sent

    def _send(self, head: FileRange, position: int, count: int) -> int:
        if self._socket_fd is None:
            count = min(count, ENCRYPTED_CHUNK_BYTES)
        elif sent := platform.sendfile(self._socket_fd, head.file.fd, position, count):
            return sent
        else:
            count = min(count, BOOKMARK_BYTES)
        data = head.file.read(position, count)
        if not data:
            raise OSError(f"the file ends before position {position}")
        self._transport.write(data)
        return len(data)

    def _go_on(self, _reading: object = None) -> None:
        self._resting = False
        self._resume()
