"""The commands' client of a schema registry, ours or any other with Confluent's REST API."""

import base64
import json
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPSConnection
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec

from broker.cli.clients.http import FAULTS, trusting, unreachable
from broker.cli.clients.registry_options import DEFAULT_URL, RegistryFlags
from broker.cli.output import Exit, Failure, not_found
from broker.registry.errors import Code
from broker.registry.formats.schema import Invalid, Schema, parse
from broker.registry.framing import PREFIX_BYTES, framed, schema_id_of
from broker.registry.records import Content
from broker.runtime.errors import StartupError

SECONDS = 60


class NotFound(Failure):
    pass


class Registry:
    def __init__(self, flags: RegistryFlags) -> None:
        url, token = flags.url or DEFAULT_URL, flags.token
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self._address = parts.hostname or "", parts.port
            has_tls = {"http": False, "https": True}[parts.scheme]
        except (ValueError, KeyError):
            raise Failure(f"--registry takes a URL such as {DEFAULT_URL}.", Exit.USAGE) from None
        self._tls = _tls(flags) if has_tls else None
        login, _, self._shown = parts.netloc.rpartition("@")
        self._prefix = parts.path.rstrip("/")
        self._headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        if token or login:
            basic = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
            self._headers["Authorization"] = f"Bearer {token.strip()}" if token else basic
        self._by_id: dict[int, Schema | None] = {}
        self._by_version: dict[tuple[str, int], Schema] = {}

    def call(self, method: str, path: str, body: object = None, subject: str | None = None) -> Any:
        connection = (
            HTTPSConnection(*self._address, timeout=SECONDS, context=self._tls)
            if self._tls
            else HTTPConnection(*self._address, timeout=SECONDS)
        )
        try:
            with closing(connection):
                content = None if body is None else msgspec.json.encode(body)
                connection.request(method, self._prefix + path, content, self._headers)
                response = connection.getresponse()
                answer = json.load(response)
                if response.status < 300:
                    return answer
                code, message = answer["error_code"], str(answer["message"])
        except FAULTS as error:
            what = f"a schema registry at {self._shown}"
            raise unreachable(error, what, "--registry", "--registry-ca") from None
        if code in (404, 405):  # plain HTTP, where a registry's own codes have five digits
            raise Failure(f"{self._shown} has no {self._prefix}{path}. Is --registry right?")
        if code == Code.NO_SUBJECT and subject is not None:
            raise self.no_such_subject(subject)
        if response.status == 401:
            message += " Put USER:PASSWORD@ in --registry, or give --registry-token."
        kind = NotFound if response.status == 404 else Failure
        raise kind(message, Exit.DENIED if response.status in (401, 403) else Exit.REFUSED)

    def call_on(self, subject: str, method: str, path: str, body: object = None) -> Any:
        """`path` is below the subject's."""
        return self.call(method, subject_path(subject) + path, body, subject)

    def no_such_subject(
        self, subject: str, next_step: str = "`cordwood schemas list` shows them all."
    ) -> Failure:
        return not_found("subject", subject, self.call("GET", "/subjects"), next_step)

    def decode(self, data: bytes | None) -> bytes | None:
        """As JSON text. None unless it has a schema's id, and fits that schema."""
        if not (data and (schema_id := schema_id_of(data))):
            return None
        if schema_id not in self._by_id:
            self._by_id[schema_id] = None
            with suppress(NotFound):
                self._by_id[schema_id] = self._parsed(self.call("GET", f"/schemas/ids/{schema_id}"))
        with suppress(Invalid):
            if schema := self._by_id[schema_id]:
                return msgspec.json.encode(schema.decode(data[PREFIX_BYTES:]))
        return None

    def encoder(self, subject: str) -> Callable[[bytes | None], bytes | None]:
        """From JSON text, by the subject's latest version. It raises ValueError."""
        latest = self.call_on(subject, "GET", "/versions/latest")
        schema = self._parsed(latest)

        def encode(text: bytes | None) -> bytes | None:
            try:
                value = None if text is None else schema.encode(msgspec.json.decode(text))
            except (msgspec.DecodeError, UnicodeError):
                raise ValueError(f"{subject} takes JSON, in which text has double quotes") from None
            except (Invalid, RecursionError) as error:
                raise ValueError(f"it does not fit {subject}: {error}") from None
            return None if value is None else framed(latest["id"], value)

        return encode

    def _parsed(self, answer: object) -> Schema:
        content, references = msgspec.convert(answer, Content), {}
        for each in content.references or ():
            if (place := (each.subject, each.version)) not in self._by_version:
                path = f"{subject_path(each.subject)}/versions/{each.version}?deleted=true"
                self._by_version[place] = self._parsed(self.call("GET", path))
            references[each.name] = self._by_version[place]
        try:
            return parse(content.format, content.schema, references)
        except StartupError as error:
            raise Failure(str(error)) from None
        except Invalid as error:
            raise Failure(f"A schema from the registry cannot be used: {error}") from None


def _tls(flags: RegistryFlags) -> ssl.SSLContext:
    context = trusting(flags.ca)
    try:
        if flags.cert:
            context.load_cert_chain(flags.cert)
    except OSError:
        message = f"{flags.cert} does not hold both a key and its certificate, as PEM."
        raise Failure(message, Exit.USAGE) from None
    return context


def subject_path(subject: str) -> str:
    if not subject:
        raise Failure("A subject needs a name.", Exit.USAGE)
    return f"/subjects/{quote(subject, safe='', errors='replace')}"
