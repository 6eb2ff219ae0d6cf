"""A command's way to a cluster: finds a broker that answers, and words each failure for a user."""

import asyncio
import sys
from time import monotonic
from typing import Any

from broker.cli.clients.advice import tls_advice
from broker.cli.output import Exit, Failure, joined
from broker.client.client import Address as Address
from broker.client.client import KafkaClient, Security
from broker.client.connection import (
    HungUp,
    LoginFailed,
    TlsFailed,
    Unreachable,
    Unsupported,
)
from broker.config.listeners import split_address
from broker.security.credentials import TokenCredentials
from protocol.codec import Request
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic, MetadataResponse

CLIENT_ID = "cordwood"
CONNECT_SECONDS = 10
REQUEST_MS = 30_000
RETRY_SECONDS = 0.25


class Client:
    def __init__(self, bootstrap: str, security: Security) -> None:
        self.bootstrap = bootstrap
        self._seeds = [_address(each.strip()) for each in bootstrap.strip(", ").split(",")]
        self._first = self._seeds[0]
        self._others: list[Address] = []
        self._security = security
        self._client = KafkaClient(CLIENT_ID, security, CONNECT_SECONDS, REQUEST_MS / 1000)

    @property
    def aiokafka_arguments(self) -> dict[str, Any]:
        """For aiokafka's consumer, which joins groups."""
        arguments = {
            "bootstrap_servers": address_text(self._first),
            "client_id": CLIENT_ID,
            "request_timeout_ms": REQUEST_MS,
            "security_protocol": self._security.protocol,
            "ssl_context": self._security.tls,
        }
        if isinstance(sasl := self._security.sasl, TokenCredentials):
            provider = _token_provider(sasl)
            arguments |= {"sasl_mechanism": sasl.mechanism, "sasl_oauth_token_provider": provider}
        elif sasl:
            arguments |= {
                "sasl_mechanism": sasl.mechanism,
                "sasl_plain_username": sasl.user,
                "sasl_plain_password": sasl.password,
            }
        return arguments

    async def open(self, wait_seconds: float = 0) -> None:
        deadline = monotonic() + wait_seconds
        while True:
            for seed in self._seeds:
                try:
                    self._client.keep(seed, await self._client.connect(seed))
                except Unreachable as error:
                    failure = self._failure(seed, error)
                    last = seed is self._seeds[-1] and monotonic() >= deadline
                    if last or failure.exit_code != Exit.UNREACHABLE:
                        raise failure from None
                else:
                    self._first = seed
                    return
            await asyncio.sleep(RETRY_SECONDS)

    def close(self) -> None:
        self._client.close()

    async def call(
        self, request: Request, broker: Address | None = None, *, version: int | None = None
    ) -> Any:
        """To the bootstrap broker unless told, in the newest common version unless told."""
        address, name = broker or self._first, type(request).__name__
        kind = getattr(sys.modules[request.__module__], name.removesuffix("Request") + "Response")
        try:
            return await self._client.call(address, request, kind, version=version)
        except Unsupported:
            message = f"The broker does not serve {name.removesuffix('Request')} as we send it."
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION, message) from None
        except Unreachable as error:
            raise self._failure(address, error) from None

    async def metadata(self, topics: list[str] | None = None) -> MetadataResponse:
        """Of every topic unless told. It creates none."""
        wanted = None if topics is None else [MetadataRequestTopic(name=each) for each in topics]
        request = MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
        for address in (*self._others, None):
            try:
                response: MetadataResponse = await self.call(request)
                break
            except Failure as failure:
                if address is None or failure.exit_code != Exit.UNREACHABLE:
                    raise
                self._first = address  # a long command outlives the broker that it began with
        self._others = [(each.host, each.port) for each in response.brokers]
        return response

    async def brokers(self) -> dict[int, Address]:
        return {each.node_id: (each.host, each.port) for each in (await self.metadata([])).brokers}

    async def address_of(self, node_id: int) -> Address:
        if node_id not in (running := await self.brokers()):
            raise Failure(f"No broker {node_id} is running. These are: {joined(sorted(running))}.")
        return running[node_id]

    def _failure(self, address: Address, error: Unreachable) -> Failure:
        where, cause = address_text(address), str(error).rstrip(".")
        if isinstance(error, TlsFailed):
            return Failure(f"TLS with {where} failed: {tls_advice(cause)}", Exit.DENIED)
        if isinstance(error, LoginFailed):
            step = "Check --sasl-username, --sasl-password and --sasl-mechanism."
            return Failure(f"Cannot log in to {where}: {cause}. {step}", Exit.DENIED)
        if isinstance(error, HungUp):
            step = (
                f"Is the listener's protocol {self._security.protocol}, and does it take these "
                "credentials? See --tls and --sasl-username."
            )
        elif cause.startswith("no answer"):
            step = "It is stuck, busy or behind a firewall, and may still do what was asked."
        elif address in self._seeds:
            step = "Start one with `cordwood serve`, or name another with --bootstrap-server."
        else:
            step = "The cluster gave that address: is it down, or is advertised.listeners wrong?"
        return Failure(f"Cannot reach a broker at {where}: {cause}. {step}", Exit.UNREACHABLE)


def check(entry: Any) -> None:
    """Raises if a response, or a part of one, has an error code."""
    if entry.error_code:
        known = entry.error_code in list(ErrorCode)
        code = ErrorCode(entry.error_code) if known else ErrorCode.UNKNOWN_SERVER_ERROR
        raise KafkaError(code, getattr(entry, "error_message", None))


def _token_provider(credentials: TokenCredentials) -> object:
    from aiokafka.abc import AbstractTokenProvider

    class Provider(AbstractTokenProvider):  # type: ignore[misc]
        async def token(self) -> str:
            return credentials.token()

    return Provider()


def _address(text: str) -> Address:
    bare = text.rpartition("://")[2]
    has_port = bare.count(":") == 1 or "]:" in bare  # or else it may be a bare IPv6 address
    if not (address := split_address(bare) or (not has_port and split_address(f"{bare}:9092"))):
        raise Failure(
            f"{text!r} is not of the form host:port, with a port up to 65535.", Exit.USAGE
        )
    return address[0] or "localhost", address[1]


def address_text(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
