"""Connections to other brokers, over the listener that is meant for that."""

import asyncio
from typing import TypeVar, cast

from broker.config.loading import StaticConfig
from broker.config.settings import Endpoint, Settings
from broker.metadata.brokers import Address
from broker.metadata.service import Metadata
from broker.runtime.errors import StartupError
from broker.security.client import AuthenticationFailed, client_tls_context, sasl_login
from protocol.codec import Request, Response, decoder, frame_size
from protocol.errors import ErrorCode, KafkaError, MalformedMessage
from protocol.header import read_response_header, request_frame
from protocol.messages.sasl_authenticate import SaslAuthenticateRequest, SaslAuthenticateResponse
from protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse

R = TypeVar("R", bound=Response)

CONNECT_SECONDS = 5.0
ANSWER_SECONDS = 10.0
FIRST_BUFFER_BYTES = 64 << 10
MAX_REPLY_BYTES = 1 << 30
MAX_IDLE_PER_BROKER = 8


class Unreachable(Exception):
    """The other broker gave no usable answer. The request may have been carried out."""


class Peer(asyncio.BufferedProtocol):
    """One request at a time. A reply's records are views that last until the next request."""

    def __init__(self, client_id: str) -> None:
        self.closed = False
        self._client_id = client_id
        self._buffer = memoryview(bytearray(FIRST_BUFFER_BYTES))
        self._filled = 0
        self._correlation_id = 0
        self._reply: asyncio.Future[memoryview] | None = None

    async def call(self, request: Request, kind: type[R], patience: float = 0) -> R:
        """At the newest version. `patience` is how long the request itself asks to be held."""
        if self.closed:
            raise Unreachable("the connection is closed")
        loop, version = asyncio.get_running_loop(), request.VERSIONS[-1]
        self._correlation_id = (self._correlation_id + 1) & 0x7FFFFFFF
        self._reply, self._filled = loop.create_future(), 0
        self._transport.write(
            request_frame(request, version, self._correlation_id, self._client_id)
        )
        timer = loop.call_later(patience + ANSWER_SECONDS, self.close, "no answer in time")
        try:
            frame = await self._reply
            correlation_id, body = read_response_header(frame, 0, kind.is_flexible(version))
            if correlation_id != self._correlation_id:
                raise MalformedMessage("the reply is to another request")
            return decoder(kind, version)(frame, body)
        except BaseException as error:
            self.close()
            if isinstance(error, MalformedMessage):
                raise Unreachable(str(error)) from error
            raise
        finally:
            timer.cancel()

    def close(self, reason: str = "the connection was closed") -> None:
        self.closed = True
        self._transport.abort()
        if self._reply and not self._reply.done():
            self._reply.set_exception(Unreachable(reason))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(str(exc or "the other broker hung up"))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        if self._filled < 4:
            return
        end = 4 + frame_size(self._buffer, 0)
        if self._reply is None or self._reply.done() or not self._filled <= end <= MAX_REPLY_BYTES:
            self.close("it does not answer as a broker does")
        elif self._filled == end:
            self._reply.set_result(self._buffer[4:end])
        elif end >= len(self._buffer):
            larger = memoryview(bytearray(end + end // 4))
            larger[: self._filled] = self._buffer[: self._filled]
            self._buffer = larger


class Peers:
    def __init__(self, static: StaticConfig, metadata: Metadata) -> None:
        """Raises StartupError if the settings do not let it log in to the others."""
        self._static, self._metadata = static, metadata
        self._endpoint = _inter_broker_endpoint(static.settings)
        self._tls = client_tls_context(static, self._endpoint)
        sasl_login(static, self._endpoint)
        self._idle: dict[int, list[Peer]] = {}

    async def connect(self, node_id: int) -> Peer:
        broker = self._metadata.image.brokers.get(node_id)
        address = broker and broker.addresses.get(self._endpoint.name)
        if not address:
            raise Unreachable(
                f"broker {node_id} is not running with listener {self._endpoint.name}"
            )
        peer = Peer(f"broker-{self._static.settings.node_id}")
        try:
            # In a task of its own, which a timeout needs and a request's handler may not have.
            await asyncio.create_task(self._reach(address, peer))
        except OSError as error:
            raise Unreachable(
                f"{address.host}:{address.port}: {str(error) or 'timed out'}"
            ) from error
        try:
            await self._log_in(peer)
        except (KafkaError, AuthenticationFailed) as error:
            peer.close()
            raise Unreachable(f"logging in failed: {error}") from error
        return peer

    async def ask(self, node_id: int, request: Request, kind: type[R]) -> R:
        """On a connection that nobody else is waiting on."""
        idle = self._idle.setdefault(node_id, [])
        while idle and idle[-1].closed:
            idle.pop()
        peer = idle.pop() if idle else await self.connect(node_id)
        reply = await peer.call(request, kind)
        idle.append(peer)
        if len(idle) > MAX_IDLE_PER_BROKER:
            idle.pop(0).close()
        return reply

    async def _reach(self, address: Address, peer: Peer) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            loop = asyncio.get_running_loop()
            await loop.create_connection(lambda: peer, address.host, address.port, ssl=self._tls)

    async def _log_in(self, peer: Peer) -> None:
        if (login := sasl_login(self._static, self._endpoint)) is None:
            return
        greeting = await peer.call(SaslHandshakeRequest(login.mechanism), SaslHandshakeResponse)
        if greeting.error_code:
            raise KafkaError(ErrorCode(greeting.error_code))
        challenge = b""
        while (token := login.step(challenge)) is not None:
            reply = await peer.call(SaslAuthenticateRequest(token), SaslAuthenticateResponse)
            if reply.error_code:
                raise KafkaError(ErrorCode(reply.error_code), reply.error_message)
            challenge = bytes(reply.auth_bytes)


def _inter_broker_endpoint(settings: Settings) -> Endpoint:
    endpoints = settings.endpoints
    name = (settings.inter_broker_listener_name or settings.security_inter_broker_protocol).upper()
    for endpoint in endpoints:
        if endpoint.name == name or len(endpoints) == 1:
            return endpoint
    raise StartupError("A cluster with several listeners needs inter.broker.listener.name")
