"""A load generator that only sends ready-made requests, so that the broker is the bottleneck."""

import mmap
import select
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

from bench.measure import Round
from harness.waiting import DEADLINE
from protocol.codec import Response, decoder, frame_size
from protocol.header import read_response_header

IN_FLIGHT = 5  # on each connection, as a producer allows by default
MAX_REPLY_BYTES = 4 << 20
MAX_JOINED_BYTES = 32 << 10  # beyond this, copying frames costs more than a system call for each

OnReply = Callable[[memoryview], None]
R = TypeVar("R", bound=Response)


def replay(
    this: Round,
    scripts: Sequence[Sequence[bytes]],
    *,
    in_flight: int = IN_FLIGHT,
    on_reply: OnReply | None = None,
) -> None:
    """Send each script's frames on a connection of its own, until all are answered."""
    with ExitStack() as stack:
        channels = [Channel(stack.enter_context(connect(this)), script) for script in scripts]
        busy, poller = {each.socket.fileno(): each for each in channels}, select.poll()
        for descriptor, channel in busy.items():
            poller.register(descriptor, select.POLLIN)
            channel.send(in_flight)
        while busy:
            if not (ready := poller.poll(DEADLINE * 1000)):
                raise TimeoutError(f"{this.broker.name} answered nothing for {DEADLINE:g} s")
            for descriptor, _ in ready:
                channel = busy[descriptor]
                channel.send(channel.receive(on_reply))
                if not channel.unanswered:
                    poller.unregister(descriptor)
                    del busy[descriptor]


def connect(this: Round) -> socket.socket:
    """Leaves the timeout to the system. Python's own costs a second system call every time."""
    connection = socket.create_connection(this.address)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        connection.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", int(DEADLINE), 0))
    return connection


def read_reply(kind: type[R], version: int, reply: memoryview) -> R:
    _, body = read_response_header(reply, 0, kind.is_flexible(version))
    return decoder(kind, version)(reply, body)


class Channel:
    """A connection, and how far it has come in its script."""

    def __init__(
        self, connection: socket.socket, script: Sequence[bytes], read_bytes: int = MAX_REPLY_BYTES
    ) -> None:
        self.socket = connection
        self.unanswered = 0
        self._script = script
        self._read_bytes = read_bytes
        self._sent = 0
        # Mapped, so that the pages that no reply reaches cost nothing.
        self._buffer = memoryview(mmap.mmap(-1, MAX_REPLY_BYTES))
        self._filled = 0

    def send(self, count: int) -> None:
        frames = self._script[self._sent : self._sent + count]
        self._sent += len(frames)
        self.unanswered += len(frames)
        if len(frames) > 1 and sum(map(len, frames)) <= MAX_JOINED_BYTES:
            frames = [b"".join(frames)]
        for frame in frames:
            self.socket.sendall(frame)

    def receive(self, on_reply: OnReply | None) -> int:
        """Read once, and return the number of replies that this completed."""
        buffer, filled = self._buffer, self._filled
        received = self.socket.recv_into(buffer[filled : filled + self._read_bytes])
        if not received:
            raise ConnectionError("the broker hung up, or sent an oversized reply")
        filled, start, replies = filled + received, 0, 0
        while start + 4 <= filled and (end := start + 4 + frame_size(buffer, start)) <= filled:
            if on_reply:
                on_reply(buffer[start + 4 : end])
            start = end
            replies += 1
        if 0 < start < filled:
            buffer[: filled - start] = buffer[start:filled]
        self._filled = filled - start
        self.unanswered -= replies
        return replies
