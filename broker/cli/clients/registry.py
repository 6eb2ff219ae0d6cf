"""The commands' client of a schema registry, ours or any other with Confluent's REST API."""

import base64
import json
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec

from broker.cli.clients.registry_options import DEFAULT_URL, RegistryFlags
from broker.cli.output import Exit, Failure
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

    def call(self, method: str, path: str, body: object = None) -> Any:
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
                message = str(answer["message"])
        except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
            cause = "what answers is not its REST API"
            if isinstance(error, OSError):
                cause = error.strerror or str(error)
            message = (
                f"Cannot reach a schema registry at {self._shown}: {cause}. Is --registry right?"
            )
            raise Failure(message, Exit.UNREACHABLE) from None
        kind = NotFound if response.status == 404 else Failure
        raise kind(message, Exit.DENIED if response.status in (401, 403) else Exit.REFUSED)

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
        latest = self.call("GET", f"{subject_path(subject)}/versions/latest")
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
    try:
        context = ssl.create_default_context(cafile=flags.ca)
        if flags.cert:
            context.load_cert_chain(flags.cert)
    except OSError as error:
        raise Failure(f"--registry-ca and --registry-cert take PEM files: {error}") from None
    return context


def subject_path(subject: str) -> str:
    if not subject:
        raise Failure("A subject needs a name.", Exit.USAGE)
    return f"/subjects/{quote(subject, safe='', errors='replace')}"
