"""A client for etcd's JSON gateway, which moves on to the next endpoint when one fails."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import aiohttp
from msgspec import DecodeError, json

from broker.cluster import etcd_errors
from broker.cluster.etcd_errors import EtcdRefused, EtcdUnavailable
from broker.config.settings import Settings
from broker.runtime.errors import StartupError
from broker.runtime.histogram import SECONDS, Histogram

Json = dict[str, Any]

CALL_SECONDS = 5.0


class Etcd:
    def __init__(self, settings: Settings) -> None:
        has_tls_files = settings.cordwood_etcd_ca_file or settings.cordwood_etcd_cert_file
        default_scheme = "https" if has_tls_files else "http"
        self._endpoints = [
            (url if "://" in url else f"{default_scheme}://{url}").rstrip("/")
            for url in settings.cordwood_etcd_endpoints
        ]
        plain = [url for url in self._endpoints if not url.startswith("https://")]
        if has_tls_files and plain:
            raise StartupError(
                f"cordwood.etcd has TLS files, but its endpoint {plain[0]} is not https"
            )
        self._login = settings.cordwood_etcd_username, settings.cordwood_etcd_password or ""
        self._token: str | None = None
        self.seconds = Histogram(SECONDS)  # of the calls that were answered
        self.failures = dict.fromkeys(map(_without_login, self._endpoints), 0)
        tls = plain == self._endpoints or tls_context(settings)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout()
        )

    async def call(
        self, path: str, body: Json, seconds: float = CALL_SECONDS, *, repeatable: bool = True
    ) -> Json:
        """Gives each endpoint `seconds`, a login included, until one answers.

        A call that is not `repeatable` goes no further than one that may have carried it out.
        """
        failures = []
        for endpoint in list(self._endpoints):
            sent, began = False, monotonic()
            try:
                with self._using(endpoint):
                    async with asyncio.timeout(seconds):
                        await self._log_in(endpoint)
                        sent = True
                        async with await self._post(endpoint, path, body) as response:
                            answer = await response.read()
                    self.seconds.add(monotonic() - began)
                    return _result(endpoint, answer, response.status)
            except EtcdUnavailable as failure:
                if sent and not repeatable and not _was_turned_away(failure):
                    raise
                failures.append(failure)
        raise next((each for each in failures if isinstance(each, EtcdRefused)), failures[-1])

    async def stream(
        self, path: str, body: Json, silence_seconds: float
    ) -> AsyncGenerator[Json | None, None]:
        """Yields None after each silence, since a dead connection looks like an idle one."""
        with self._using(endpoint := self._endpoints[0]):
            async with asyncio.timeout(CALL_SECONDS):
                await self._log_in(endpoint)
                response = await self._post(endpoint, path, body)
            try:
                unfinished: list[bytes] = []  # joined once, however many chunks a message has
                while (chunk := await _next_chunk(response, silence_seconds)) != b"":
                    if chunk is None:
                        yield None
                        continue
                    *ends, rest = chunk.split(b"\n")
                    for end in ends:
                        line, unfinished = b"".join([*unfinished, end]), []
                        yield _result(endpoint, line, response.status)
                    unfinished.append(rest)
            finally:
                response.close()
            raise EtcdUnavailable(f"etcd at {endpoint} closed the stream")

    def move_on(self) -> None:
        """Makes the next endpoint the first to be tried."""
        self._endpoints.append(self._endpoints.pop(0))
        self._token = None

    async def close(self) -> None:
        await self._session.close()

    @contextmanager
    def _using(self, endpoint: str) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError, EtcdUnavailable) as error:
            self.failures[_without_login(endpoint)] += 1
            if self._endpoints[0] == endpoint:  # or else another call has moved on already
                self.move_on()
            if isinstance(error, EtcdUnavailable):
                raise
            raise etcd_errors.from_exception(endpoint, error) from error

    async def _log_in(self, endpoint: str) -> None:
        name, password = self._login
        if name and self._token is None:
            login = {"name": name, "password": password}
            async with await self._send(endpoint, "auth/authenticate", login) as response:
                self._token = _result(endpoint, await response.read(), response.status)["token"]

    async def _post(self, endpoint: str, path: str, body: Json) -> aiohttp.ClientResponse:
        response = await self._send(endpoint, path, body)
        if response.status == 401 and self._login[0]:  # the token has expired
            response.close()
            self._token = None
            await self._log_in(endpoint)
            return await self._send(endpoint, path, body)
        return response

    async def _send(self, endpoint: str, path: str, body: Json) -> aiohttp.ClientResponse:
        # A member that is cut off from its leader then refuses, instead of serving old news.
        headers = {"Grpc-Metadata-hasleader": "true"}
        if self._token:
            headers["Authorization"] = self._token
        return await self._session.post(
            f"{endpoint}/v3/{path}", data=json.encode(body), headers=headers, allow_redirects=False
        )


def tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.cordwood_etcd_ca_file)
        if certificate := settings.cordwood_etcd_cert_file:
            context.load_cert_chain(certificate, settings.cordwood_etcd_key_file, password=b"")
    except OSError as error:
        raise StartupError(f"Cannot load the files of cordwood.etcd.*.file: {error}") from None
    # Trust what etcd's own tools trust, on every Python. From 3.13 on, the default refuses an
    # authority that lacks a key usage, as one made by a plain `openssl req -x509` does.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _without_login(endpoint: str) -> str:
    return endpoint.rpartition("://")[2].rpartition("@")[2]


async def _next_chunk(response: aiohttp.ClientResponse, seconds: float) -> bytes | None:
    try:
        async with asyncio.timeout(seconds):
            return await response.content.readany()
    except TimeoutError:
        return None


def _result(endpoint: str, answer: bytes, status: int) -> Json:
    """A streaming call wraps each message in "result"."""
    try:
        reply = json.decode(answer, type=Json)
    except DecodeError:
        raise etcd_errors.from_answer(endpoint, answer.decode(errors="replace"), status) from None
    result: Json = reply.get("result", reply)
    error = reply.get("error") or reply.get("message") or result.get("cancel_reason")
    if error or status != 200:
        text = error.get("message") if isinstance(error, dict) else error
        raise etcd_errors.from_answer(endpoint, str(text or ""), status)
    return result


def _was_turned_away(failure: EtcdUnavailable) -> bool:
    unconnected = isinstance(failure.__cause__, aiohttp.ClientConnectorError)
    return unconnected or str(failure).endswith(etcd_errors.NO_LEADER)
