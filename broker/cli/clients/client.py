"""Connections to a cluster's brokers. aiokafka connects and logs in; the messages are our own.

Its admin client lacks topic ids, incremental changes to settings and the newer group protocol.
"""

import asyncio
import io
import os
import ssl
import sys
from collections.abc import Mapping
from time import monotonic
from types import SimpleNamespace
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn

from broker.cli.output import Exit, Failure
from broker.config.listeners import split_address
from protocol.codec import Request, decode, encode
from protocol.errors import ErrorCode, KafkaError
from protocol.header import (
    RequestHeader,
    read_response_header,
    response_header_is_flexible,
    write_request_header,
)
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic, MetadataResponse

CLIENT_ID = "cordwood"
CONNECT_SECONDS = 10
REQUEST_MS = 30_000
RETRY_SECONDS = 0.25

Address = tuple[str, int]


class Client:
    def __init__(self, bootstrap: str, security: Mapping[str, Any]) -> None:
        self.bootstrap = bootstrap
        self._seeds = [_address(each.strip()) for each in bootstrap.strip(", ").split(",")]
        self._first = self._seeds[0]
        self._security = {"client_id": CLIENT_ID, "request_timeout_ms": REQUEST_MS, **security}
        self._connections: dict[Address, Any] = {}

    @property
    def aiokafka_arguments(self) -> dict[str, Any]:
        """For aiokafka's producer and consumer."""
        return {"bootstrap_servers": _text(self._first), **self._security}

    async def open(self, wait_seconds: float = 0) -> None:
        deadline = monotonic() + wait_seconds
        while True:
            for seed in self._seeds:
                try:
                    await self._connection(seed)
                except Failure as error:
                    last = seed is self._seeds[-1] and monotonic() >= deadline
                    if last or error.exit_code != Exit.UNREACHABLE:
                        raise
                else:
                    self._first = seed
                    return
            await asyncio.sleep(RETRY_SECONDS)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    async def call(
        self, request: Request, broker: Address | None = None, *, version: int | None = None
    ) -> Any:
        """To the bootstrap broker unless told, in the newest common version unless told."""
        connection = await self._connection(broker or self._first)
        try:
            return await connection.send(_Envelope(request, version))
        except errors.KafkaConnectionError:
            message = f"The broker at {_text(broker or self._first)} hung up{self._hint()}."
            raise Failure(message, Exit.UNREACHABLE) from None

    async def metadata(self, topics: list[str] | None = None) -> MetadataResponse:
        """Of every topic unless told. It creates none."""
        wanted = None if topics is None else [MetadataRequestTopic(name=each) for each in topics]
        request = MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
        response: MetadataResponse = await self.call(request)
        return response

    async def brokers(self) -> dict[int, Address]:
        return {each.node_id: (each.host, each.port) for each in (await self.metadata([])).brokers}

    async def _connection(self, address: Address) -> Any:
        if address in self._connections:
            return self._connections[address]
        where = _text(address)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                connection = await create_conn(*address, **self._security)
        except (OSError, errors.KafkaConnectionError, UnicodeError) as error:
            # With TLS 1.3, a refused certificate shows only after the handshake.
            if isinstance(tls := error.__cause__ or error, ssl.SSLError):
                cause = getattr(tls, "verify_message", None) or tls.reason or tls
                raise Failure(f"TLS with {where} failed: {cause}.", Exit.DENIED) from None
            message = f"Cannot reach a broker at {where}: {self._cause(error)}."
            raise Failure(message, Exit.UNREACHABLE) from None
        except (errors.KafkaError, ValueError) as error:
            if isinstance(
                error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError
            ):
                cause = f"it does not offer {self._security['sasl_mechanism']}"
            else:
                cause = error.args[0] if error.args else error
            raise Failure(f"Cannot log in to {where}: {cause}", Exit.DENIED) from None
        self._connections[address] = connection
        return connection

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer in {CONNECT_SECONDS} seconds"
        if isinstance(error, errors.KafkaConnectionError | ConnectionResetError):
            return f"it hung up{self._hint()}"
        if isinstance(error, OSError) and error.errno:
            return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
        return "nothing accepts the connection"

    def _hint(self) -> str:
        protocol = self._security["security_protocol"]
        return f" (is the listener's protocol {protocol}, and does it take these credentials?)"


def check(entry: Any) -> None:
    """Raises if a response, or a part of one, has an error code."""
    if entry.error_code:
        known = entry.error_code in list(ErrorCode)
        code = ErrorCode(entry.error_code) if known else ErrorCode.UNKNOWN_SERVER_ERROR
        raise KafkaError(code, getattr(entry, "error_message", None))


class _Envelope:
    """One of our requests, in the shape that aiokafka's connection sends."""

    def __init__(self, request: Request, version: int | None) -> None:
        self._request, self._kind = request, type(request)
        self._versions = request.VERSIONS if version is None else [version]
        name = self._kind.__name__.removesuffix("Request") + "Response"
        self._response = getattr(sys.modules[self._kind.__module__], name)
        self.RESPONSE_TYPE = self

    def prepare(self, offered: Mapping[int, tuple[int, int]]) -> "_Envelope":
        lowest, highest = offered.get(self._kind.API_KEY, (0, -1))
        if not (common := [each for each in self._versions if lowest <= each <= highest]):
            message = f"The broker does not serve our {self._kind.__name__}."
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION, message)
        self._version = common[-1]
        return self

    def build_request_header(self, correlation_id: int, client_id: str) -> SimpleNamespace:
        header = RequestHeader(self._kind.API_KEY, self._version, correlation_id, client_id)
        flexible = self._kind.is_flexible(self._version)
        return SimpleNamespace(encode=lambda: write_request_header(header, flexible))

    def encode(self) -> bytes:
        return encode(self._request, self._version)

    def parse_response_header(self, frame: io.BytesIO) -> SimpleNamespace:
        flexible = response_header_is_flexible(self._kind, self._version)
        correlation_id, body = read_response_header(memoryview(frame.getvalue()), 0, flexible)
        frame.seek(body)
        return SimpleNamespace(correlation_id=correlation_id)

    def decode(self, frame: io.BytesIO) -> Any:
        return decode(self._response, self._version, frame.read())


def _address(text: str) -> Address:
    bare = text.rpartition("://")[2]
    if not (address := split_address(bare) or split_address(f"{bare}:9092")):
        raise Failure(f"{text!r} is not of the form host:port.", Exit.USAGE)
    return address[0] or "localhost", address[1]


def _text(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
