"""A load generator that only sends ready-made requests, so that the broker is the bottleneck."""

import selectors
import socket
import ssl
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

from bench.measure import Round
from harness.waiting import DEADLINE
from protocol.codec import Response, decoder, frame_size
from protocol.header import read_response_header

CONNECTIONS = 4
IN_FLIGHT = 5  # on each connection, as a producer allows by default
MAX_REPLY_BYTES = 2 << 20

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
        selector = stack.enter_context(selectors.DefaultSelector())
        for script in scripts:
            channel = Channel(stack.enter_context(connect(this)), script)
            selector.register(channel.socket, selectors.EVENT_READ, channel)
        for key in selector.get_map().values():
            key.data.send(in_flight)
        while selector.get_map():
            if not (ready := selector.select(DEADLINE)):
                raise TimeoutError(f"{this.broker.name} answered nothing for {DEADLINE:g} s")
            for key, _ in ready:
                channel = key.data
                channel.send(channel.receive(on_reply))
                if not channel.unanswered:
                    selector.unregister(channel.socket)


def connect(this: Round) -> socket.socket:
    plain = socket.create_connection(this.address, timeout=DEADLINE)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if this.certificate is None:
        return without_polling(plain)
    context = ssl.create_default_context(cafile=this.certificate)
    return context.wrap_socket(plain, server_hostname=this.address[0])


def without_polling(connection: socket.socket) -> socket.socket:
    """Leaves the timeout to the system. Python's own costs a second system call every time."""
    connection.setblocking(True)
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
        self.sent_at = self.received_at = 0.0  # when the last send began, and the last read ended
        self._script = script
        self._read_bytes = read_bytes
        self._sent = 0
        self._buffer = memoryview(bytearray(MAX_REPLY_BYTES))
        self._filled = 0

    def send(self, count: int) -> None:
        if frames := self._script[self._sent : self._sent + count]:
            self._sent += len(frames)
            self.unanswered += len(frames)
            data = b"".join(frames)
            self.sent_at = time.perf_counter()
            self.socket.sendall(data)

    def receive(self, on_reply: OnReply | None) -> int:
        """Read once, and return the number of replies that this completed."""
        buffer, filled = self._buffer, self._filled
        received = self.socket.recv_into(buffer[filled : filled + self._read_bytes])
        self.received_at = time.perf_counter()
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
