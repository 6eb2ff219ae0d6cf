"""A client for etcd's JSON gateway, which moves on to the next endpoint when one fails."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from msgspec import DecodeError, json

from broker.config.settings import Settings
from broker.metadata.store import StoreUnavailable
from broker.runtime.errors import StartupError
from protocol.errors import ErrorCode

Json = dict[str, Any]

CALL_SECONDS = 5.0
_FAILURES = (aiohttp.ClientError, TimeoutError, DecodeError)


class EtcdUnavailable(StoreUnavailable):
    """A write that ends this way may or may not have been made."""

    def __init__(self, message: str) -> None:
        super().__init__(message, ErrorCode.REQUEST_TIMED_OUT)


class Etcd:
    def __init__(self, settings: Settings) -> None:
        tls = _tls_context(settings)
        default_scheme = "https" if tls else "http"
        self._endpoints = [
            (url if "://" in url else f"{default_scheme}://{url}").rstrip("/")
            for url in settings.cordwood_etcd_endpoints
        ]
        if tls and (plain := [url for url in self._endpoints if not url.startswith("https://")]):
            raise StartupError(
                f"cordwood.etcd has TLS files, but its endpoint {plain[0]} is not https"
            )
        self._login = settings.cordwood_etcd_username, settings.cordwood_etcd_password or ""
        self._token: str | None = None
        self._streams: set[aiohttp.ClientResponse] = set()
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls or True))

    async def call(self, path: str, body: Json, seconds: float = CALL_SECONDS) -> Json:
        """Tries each endpoint that refuses the connection, and one that takes it."""
        for attempts_left in reversed(range(len(self._endpoints))):
            endpoint = self._endpoints[0]
            try:
                async with await self._post(endpoint, path, body, seconds) as response:
                    reply: Json = json.decode(await response.read())
                return _checked(reply)
            except (*_FAILURES, EtcdUnavailable) as error:
                self._move_on(endpoint)
                if not (attempts_left and isinstance(error, aiohttp.ClientConnectorError)):
                    raise _unavailable(endpoint, error) from error
        raise EtcdUnavailable("etcd has no endpoint")

    async def stream(self, path: str, body: Json) -> AsyncIterator[Json]:
        """Ends, or raises, when any call fails: a silent stream cannot tell that by itself."""
        endpoint = self._endpoints[0]
        try:
            async with await self._post(endpoint, path, body, None) as response:
                if endpoint != self._endpoints[0]:  # a call has moved on meanwhile
                    return
                self._streams.add(response)
                try:
                    unfinished = b""
                    async for chunk in response.content.iter_any():
                        *lines, unfinished = (unfinished + chunk).split(b"\n")
                        for line in lines:
                            yield _checked(json.decode(line))
                finally:
                    self._streams.discard(response)
        except (*_FAILURES, EtcdUnavailable) as error:
            self._move_on(endpoint)
            raise _unavailable(endpoint, error) from error

    async def close(self) -> None:
        await self._session.close()

    async def _post(
        self, endpoint: str, path: str, body: Json, seconds: float | None
    ) -> aiohttp.ClientResponse:
        """Logs in when it has no token, or one that has expired."""
        had_token = self._token is not None
        name, password = self._login
        if name and not had_token:
            login = {"name": name, "password": password}
            async with await self._send(
                endpoint, "auth/authenticate", login, CALL_SECONDS
            ) as reply:
                self._token = _checked(json.decode(await reply.read()))["token"]
        response = await self._send(endpoint, path, body, seconds)
        if had_token and response.status == 401:
            response.close()
            self._token = None
            return await self._post(endpoint, path, body, seconds)
        return response

    async def _send(
        self, endpoint: str, path: str, body: Json, seconds: float | None
    ) -> aiohttp.ClientResponse:
        # A member that is cut off from its leader then refuses, instead of serving old news.
        headers = {"Grpc-Metadata-hasleader": "true"}
        if self._token:
            headers["Authorization"] = self._token
        sending = self._session.post(
            f"{endpoint}/v3/{path}",
            data=json.encode(body),
            headers=headers,
            timeout=aiohttp.ClientTimeout(seconds, connect=CALL_SECONDS),
            allow_redirects=False,
        )
        async with asyncio.timeout(seconds or CALL_SECONDS):
            return await sending

    def _move_on(self, failed: str) -> None:
        if self._endpoints[0] == failed:
            self._endpoints.append(self._endpoints.pop(0))
            self._token = None
            for response in list(self._streams):
                response.close()


def _checked(reply: Json) -> Json:
    """A streaming call wraps each message in "result"."""
    error = reply.get("error") or reply.get("message")
    if error:
        raise EtcdUnavailable(error["message"] if isinstance(error, dict) else error)
    result: Json = reply.get("result", reply)
    return result


def _unavailable(endpoint: str, error: Exception) -> EtcdUnavailable:
    return EtcdUnavailable(f"etcd at {endpoint}: {str(error) or 'no answer in time'}")


def _tls_context(settings: Settings) -> ssl.SSLContext | None:
    authority, certificate = settings.cordwood_etcd_ca_file, settings.cordwood_etcd_cert_file
    if not (authority or certificate):
        return None
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, settings.cordwood_etcd_key_file, password=b"")
    except OSError as error:
        raise StartupError(f"Cannot load the files of cordwood.etcd.*.file: {error}") from None
    return context
