"""The public keys that sign OAuth tokens, kept current from a `file:` or an HTTP URL."""

import asyncio
import ssl
from http.client import HTTPException
from time import monotonic
from typing import Any
from urllib import request
from urllib.parse import urlsplit

import jwt
import msgspec
import structlog

from broker.runtime.periodic import PeriodicJob
from broker.runtime.workers import Workers

log = structlog.get_logger()

MAX_BYTES = 1 << 20
TIMEOUT_SECONDS = 5
# Anybody can cause a fetch, by naming a key that we lack. This spares the issuer.
MIN_PAUSE_SECONDS = 1.0
FILE_REFRESH_MS = 1000
RETRY_MS = 10_000

# Those with a public key. With any other, whoever can read the key set could sign.
_RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
ALGORITHMS = (*_RSA, "ES256", "ES384", "ES512", "EdDSA")


class _Document(msgspec.Struct):
    keys: list[dict[str, Any]]


class KeySet:
    def __init__(self, url: str, refresh_ms: int, tls: ssl.SSLContext | None) -> None:
        """Raises ValueError. A server may be down for now, so only a file is read at once."""
        parts = urlsplit(url)
        if parts.scheme not in ("file", "http", "https"):
            raise ValueError("must start with https://, http:// or file:")
        self._is_file = parts.scheme == "file"
        if self._is_file and parts.netloc not in ("", "localhost"):
            raise ValueError("must name a file as file:/PATH or file:///PATH")
        self._url, self._tls = url, tls
        self._refresh_ms = min(refresh_ms, FILE_REFRESH_MS) if self._is_file else refresh_ms
        self._keys: list[jwt.PyJWK] = []
        self._content = b""
        self._problem: str | None = None
        self._next_fetch: asyncio.Task[None] | None = None
        self._fetching = asyncio.Lock()
        self._last_fetch = -MIN_PAUSE_SECONDS
        self.job = PeriodicJob("OAuth keys", self._refresh, self._pause_ms)
        if self._is_file:
            self._content = self._download()
            self._keys = _keys_in(self._content)

    def start(self, workers: Workers) -> None:
        self._workers = workers
        workers.spawn(self.job.run())
        self.job.wake()

    async def find(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        """The keys that may have signed. If there is none, the issuer may have just added it."""
        if not (found := self._matching(key_id, algorithm)):
            await self._refresh()
        return found or self._matching(key_id, algorithm)

    def _matching(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        fitting = (key for key in self._keys if key.algorithm_name == algorithm)
        return [key for key in fitting if key_id in (None, key.key_id)]

    def _pause_ms(self) -> int:
        return min(self._refresh_ms, RETRY_MS) if self._problem else self._refresh_ms

    async def _refresh(self) -> None:
        """Waits for a fetch that begins after this call. All who wait share one."""
        self._next_fetch = self._next_fetch or self._workers.spawn(self._fetch_in_turn())
        await asyncio.shield(self._next_fetch)

    async def _fetch_in_turn(self) -> None:
        async with self._fetching:
            await asyncio.sleep(self._last_fetch + MIN_PAUSE_SECONDS - monotonic())
            self._next_fetch, self._last_fetch = None, monotonic()
            try:
                content = await self._workers.run(self._download)
                if content != self._content:
                    self._keys = await self._workers.run(lambda: _keys_in(content))
                    self._content = content
                    log.info("OAuth keys read", keys=len({key.key_id for key in self._keys}))
                self._problem = None
            except ValueError as error:
                if self._problem != str(error):
                    cause = f"sasl.oauthbearer.jwks.endpoint.url {error}"
                    log.error("OAuth keys not read; any old ones stay in use", cause=cause)
                self._problem = str(error)

    def _download(self) -> bytes:
        """Raises ValueError. It follows no redirect, which could lead from HTTPS to HTTP."""
        opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler(),
            request.FileHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=self._tls) if self._tls else request.BaseHandler(),
            request.HTTPDefaultErrorHandler(),
            request.HTTPErrorProcessor(),
        ):
            opener.add_handler(handler)
        asking = request.Request(self._url, headers={"User-Agent": "cordwood"})
        try:
            with opener.open(asking, timeout=TIMEOUT_SECONDS) as response:
                content: bytes = response.read(MAX_BYTES + 1)
        except (OSError, HTTPException, ValueError) as error:
            raise ValueError(f"cannot be read: {error}") from None
        if len(content) > MAX_BYTES:
            raise ValueError(f"gives more than {MAX_BYTES >> 20} MiB")
        return content


def _keys_in(content: bytes) -> list[jwt.PyJWK]:
    """A key appears once for each algorithm that it may be used with. Raises ValueError."""
    try:
        listed = msgspec.json.decode(content.decode("utf-8-sig"), type=_Document).keys
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise ValueError('does not give a key set, which is JSON with a list of "keys"') from None
    keys = []
    for entry in listed:
        if entry.get("use", "sig") != "sig" or "d" in entry:  # the latter is a private key
            continue
        for algorithm in _RSA if entry.get("kty") == "RSA" and "alg" not in entry else [None]:
            try:
                key = jwt.PyJWK(entry, algorithm)
            except (jwt.PyJWTError, ValueError, TypeError, KeyError, NotImplementedError):
                continue  # a set may also hold kinds that we do not know
            if key.algorithm_name in ALGORITHMS:
                keys.append(key)
    if not keys:
        raise ValueError("gives no public key for signatures")
    return keys
