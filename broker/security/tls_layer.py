"""TLS between a socket and its connection: a protocol to the one, and a transport to the other.

The event loop's own TLS tells nobody of a connection until its handshake has succeeded, and sends
no alert when it fails. Here a handshake counts towards the connection limits, its failure is
logged, and the client learns why.
"""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from broker.security.exchange import AuthenticationFailed
from broker.security.stores import reason_of

# OpenSSL's buffers never shrink, so this bounds what an idle connection keeps.
CHUNK_BYTES = 256 << 10
# What TLS answers by itself is not held back by the connection, so it needs a bound of its own.
MAX_UNREAD_BYTES = 1 << 20


class TlsLayer(asyncio.BufferedProtocol, asyncio.Transport):
    def __init__(
        self,
        context: ssl.SSLContext,
        scratch: memoryview,
        inner: asyncio.BufferedProtocol,
        report: Callable[[str], None],
    ) -> None:
        """`scratch` may be shared between connections. `report` is told why one is closed."""
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._scratch = scratch
        self._inner = inner
        self._report = report
        self._established = False
        self._reading = True
        self._ended = False  # the client has said that it sends no more
        # Is given the client's certificate, before any request. May raise AuthenticationFailed.
        self.on_certificate: Callable[[bytes], None] | None = None
        self.on_failed_handshake: Callable[[], None] | None = None

    # What the socket calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self._inner.connection_made(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)
        del self._inner, self._report  # so that the buffers go now, not at a collection

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._scratch

    def buffer_updated(self, nbytes: int) -> None:
        self._incoming.write(self._scratch[:nbytes])
        self._receive()

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    # What the connection calls.

    def write(self, data: bytes | bytearray | memoryview) -> None:
        view = memoryview(data)
        for start in range(0, len(view), CHUNK_BYTES):
            self._tls.write(view[start : start + CHUNK_BYTES])
            self._flush()

    def pause_reading(self) -> None:
        self._reading = False
        self._socket.pause_reading()

    def resume_reading(self) -> None:
        self._reading = True
        asyncio.get_running_loop().call_soon(self._catch_up)

    def close(self) -> None:
        if self._established:
            with suppress(ssl.SSLError):  # it would wait for the client's own goodbye
                self._tls.unwrap()
        self._flush()
        self._socket.close()

    def abort(self) -> None:
        self._socket.abort()

    def is_closing(self) -> bool:
        return self._socket.is_closing()

    def get_protocol(self) -> asyncio.BaseProtocol:
        return self._inner

    def get_write_buffer_size(self) -> int:
        return self._socket.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "sslcontext":
            return self._tls.context
        if name == "ssl_object":
            return self._tls
        return self._socket.get_extra_info(name, default)

    def _catch_up(self) -> None:
        """The socket is read again only once all that came before the pause is handed on."""
        self._receive()
        if self._reading and not (self._ended or self.is_closing()):
            self._socket.resume_reading()

    def _receive(self) -> None:
        try:
            if not self._established:
                self._shake_hands()
            while self._reading and not (self._ended or self.is_closing()) and self._hand_on():
                pass
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self._ended = True
            self._socket.pause_reading()
        except (ssl.SSLError, AuthenticationFailed) as error:
            cause = reason_of(error) if isinstance(error, ssl.SSLError) else error
            self._report(f"TLS failed: {cause}")
            if self.on_failed_handshake and not self._established:
                self.on_failed_handshake()
            self.close()
        # A connection that has paused still holds requests, which came before the end.
        if self._ended and self._reading and not (self.is_closing() or self.eof_received()):
            self.close()
        if self._outgoing.pending and self.get_write_buffer_size() > MAX_UNREAD_BYTES:
            self._report("it keeps asking to renegotiate TLS, and does not read the refusals")
            self.abort()
        self._flush()

    def _shake_hands(self) -> None:
        self._tls.do_handshake()
        if self.on_certificate and (certificate := self._tls.getpeercert(binary_form=True)):
            self.on_certificate(certificate)
        self._established = True

    def _hand_on(self) -> bool:
        """Decrypts into the connection's buffer. Returns whether more may be waiting."""
        tls, incoming = self._tls, self._incoming
        buffer, filled = memoryview(self._inner.get_buffer(-1)), 0
        try:
            while incoming.pending or tls.pending():
                if filled == len(buffer):
                    return True
                count = cast(int, tls.read(len(buffer) - filled, cast(Any, buffer[filled:])))
                if not count:
                    raise ssl.SSLZeroReturnError
                filled += count
            return False
        except ssl.SSLError as error:
            if not isinstance(error, (ssl.SSLWantReadError, ssl.SSLZeroReturnError)):
                filled = 0  # no reply could be encrypted any more
            raise
        finally:
            if filled:
                self._inner.buffer_updated(filled)

    def _flush(self) -> None:
        if (data := self._outgoing.read()) and not self.is_closing():
            self._socket.write(data)
