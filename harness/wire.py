"""A blocking connection that sends exactly the requests, versions and bytes that it is given."""

import socket
import struct
import sys
from collections import deque
from typing import Any, Self

from harness.waiting import DEADLINE
from protocol.codec import decode, encode


def frame(payload: bytes) -> bytes:
    return struct.pack(">i", len(payload)) + payload


def request_header(
    api_key: int, version: int, correlation_id: int, client_id: str | None, *, flexible: bool
) -> bytes:
    name = (client_id or "").encode()
    length = -1 if client_id is None else len(name)
    tags = b"\0" if flexible else b""
    return struct.pack(">hhih", api_key, version, correlation_id, length) + name + tags


def _is_flexible(message: Any, version: int) -> bool:
    return message.FLEXIBLE_FROM is not None and version >= message.FLEXIBLE_FROM


def _response_class(request: Any) -> Any:
    cls = type(request)
    return getattr(sys.modules[cls.__module__], cls.__name__.removesuffix("Request") + "Response")


class Connection:
    """A version of None means the newest one that `protocol` declares for the request."""

    def __init__(self, host: str, port: int, client_id: str | None = "tests") -> None:
        self.socket = socket.create_connection((host, port), timeout=DEADLINE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client_id = client_id
        self._correlation_id = 0
        self._awaited: deque[tuple[int, Any, int]] = deque()

    def call(self, request: Any, version: int | None = None) -> Any:
        self.send(request, version)
        return self.receive()

    def send(self, request: Any, version: int | None = None, *, answered: bool = True) -> None:
        """Send without waiting. Several sends and then as many receives make a pipeline."""
        self.send_bytes(frame(self.prepare(request, version, answered=answered)))

    def prepare(self, request: Any, version: int | None = None, *, answered: bool = True) -> bytes:
        """A request's header and body, for the caller to frame and send; `receive` expects it."""
        version = request.VERSIONS[-1] if version is None else version
        self._correlation_id += 1
        if answered:
            self._awaited.append((self._correlation_id, _response_class(request), version))
        header = request_header(
            request.API_KEY,
            version,
            self._correlation_id,
            self.client_id,
            flexible=_is_flexible(request, version),
        )
        return header + encode(request, version)

    def receive(self) -> Any:
        """The reply to the oldest unanswered request."""
        correlation_id, cls, version = self._awaited.popleft()
        reply = self.receive_frame()
        header = struct.pack(">i", correlation_id)
        if _is_flexible(cls, version) and cls.__name__ != "ApiVersionsResponse":
            header += b"\0"
        assert reply.startswith(header), f"expected the header {header!r}, not {reply[:5]!r}"
        return decode(cls, version, reply[len(header) :])

    def send_bytes(self, data: bytes) -> None:
        self.socket.sendall(data)

    def receive_frame(self) -> bytes:
        (size,) = struct.unpack(">i", self._receive_exactly(4))
        return self._receive_exactly(size)

    def closed_by_broker(self) -> bool:
        """Wait for the broker's next move: True if it hangs up, False if it sends something."""
        try:
            return not self.socket.recv(1, socket.MSG_PEEK)
        except ConnectionResetError:
            return True

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive_exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := self.socket.recv(min(size - len(data), 1 << 20))):
                raise ConnectionError(f"the broker hung up after {len(data)} of {size} bytes")
            data += chunk
        return bytes(data)
