"""Calls to a daemon's HTTP API."""

import json
import ssl
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlsplit

from cordwood._process import Daemon
from cordwood._types import BrokerError

ANSWER_SECONDS = 600


class Api:
    """A connection per call, so any thread may call. No proxy variable has a say."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def topics(self) -> list[dict[str, Any]]:
        return list(self.get("/topics")["topics"])

    def topic(self, name: str) -> dict[str, Any]:
        return self.get(topic_path(name))

    def group(self, name: str) -> dict[str, Any]:
        return self.get(f"/groups/{quote(name, safe='')}")

    def queue(self, name: str) -> dict[str, Any]:
        return self.get(f"/queues/{quote(name, safe='')}")

    def page(self, topic: str, partition: int, offset: int, limit: int) -> dict[str, Any]:
        path = f"{topic_path(topic)}/partitions/{partition}/records"
        return self.get(f"{path}?offset={offset}&limit={limit}")

    def get(self, path: str) -> dict[str, Any]:
        return self.call("GET", path)

    def post(self, path: str, **arguments: object) -> dict[str, Any]:
        """Arguments that are None are left out, and bytes travel as base64."""
        given = {name: value for name, value in arguments.items() if value is not None}
        return self.call("POST", path, json.dumps(given, default=_base64))

    def call(self, method: str, path: str, body: str | None = None) -> dict[str, Any]:
        daemon = self._daemon
        if not daemon.running:
            raise BrokerError("The broker is not running; restart() brings it back.")
        headers = {"Content-Type": "application/json"}
        if token := daemon.token:
            headers["Authorization"] = f"Bearer {token}".encode().decode("latin-1")
        try:
            with closing(_connection(daemon.admin_url)) as connection:
                connection.request(method, f"/api/v1{path}", body, headers)
                response = connection.getresponse()
                content = response.read()
        except (OSError, HTTPException) as error:
            raise BrokerError(f"The broker did not answer: {error!r}") from error
        if not content.startswith(b"{"):
            raise BrokerError(f"{response.reason}: {content.decode(errors='replace').strip()}")
        answer: dict[str, Any] = json.loads(content)
        if response.status >= 400:
            raise BrokerError(answer["error"]["message"], answer["error"]["code"])
        return answer


def _connection(url: str) -> HTTPConnection:
    parts = urlsplit(url)
    if parts.scheme == "http":
        return HTTPConnection(parts.netloc, timeout=ANSWER_SECONDS)
    # Our own child holds this port, and its certificate may be for any name.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return HTTPSConnection(parts.netloc, timeout=ANSWER_SECONDS, context=context)


def topic_path(topic: str) -> str:
    return f"/topics/{quote(topic, safe='')}"


def _base64(data: object) -> str:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"Cannot send {data!r} to the broker")
    return b64encode(data).decode()
