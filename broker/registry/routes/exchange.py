"""What every route uses to read a request and to answer it."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from broker.registry.access import Caller
from broker.registry.errors import Code, RegistryError
from broker.registry.records import Version
from broker.registry.registering import MAX_ID
from broker.registry.state import LATEST, State
from broker.registry.store import Store
from broker.security.access import Operation

T = TypeVar("T")

STORE = web.AppKey("store", Store)
CALLER = "caller"


def caller_of(request: web.Request) -> Caller:
    caller: Caller = request[CALLER]
    return caller


def subject_of(request: web.Request, operation: Operation = Operation.DESCRIBE) -> str:
    """The one in the path, if the caller may do that to it."""
    subject = request.match_info["subject"]
    caller_of(request).require(operation, subject)
    return subject


def number_of(request: web.Request) -> int:
    """The version in the path."""
    text = request.match_info["version"].strip()
    if text.lower() in ("latest", "-1"):
        return LATEST
    if not (re.fullmatch(r"[0-9]{1,10}", text) and 0 < int(text) <= MAX_ID):
        message = (  # programs look for the first of these
            f"The specified version '{text[:40]}' is not a valid version id. "
            f"Give 'latest', or a number from 1 to {MAX_ID}."
        )
        raise RegistryError(Code.INVALID_VERSION, message)
    return int(text)


def flag(request: web.Request, name: str) -> bool:
    return request.query.get(name, "").lower() == "true"


def page(request: web.Request, items: Iterable[T]) -> list[T]:
    try:
        offset, limit = (int(request.query.get(name, -1)) for name in ("offset", "limit"))
    except ValueError:
        raise RegistryError(Code.BAD_REQUEST, "offset and limit must be numbers.") from None
    return list(items)[max(offset, 0) :][: limit if limit > 0 else None]


async def body_of(request: web.Request, shape: type[T], code: Code) -> T:
    """`code` is for JSON of the wrong shape."""
    try:
        return msgspec.json.decode((await request.read()).removeprefix(b"\xef\xbb\xbf"), type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        is_json = isinstance(error, msgspec.ValidationError)
        message = f"The body is not as it should be: {str(error)[:300]}"
        raise RegistryError(code if is_json else Code.BAD_REQUEST, message) from None


async def text_of(request: web.Request, version: Version, state: State) -> str:
    """Protobuf is text, unless `format=serialized` asks for its descriptor."""
    if version.format != "PROTOBUF" or request.query.get("format") != "serialized":
        return version.schema
    schema: Any = await request.app[STORE].parser.parsed(version, state)
    return str(schema.serialized())


async def view(request: web.Request, version: Version, state: State) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(version)
    return fields | {"guid": version.global_id(), "schema": await text_of(request, version, state)}


def reply(value: object, status: int = 200) -> web.Response:
    return text_reply(msgspec.json.encode(value), status)


def text_reply(body: bytes, status: int = 200) -> web.Response:
    return web.Response(
        body=body, status=status, content_type="application/vnd.schemaregistry.v1+json"
    )
