"""What every route uses to read a request and to answer it.

A route refuses by raising `Refusal`, or by letting a `KafkaError` through.
"""

from collections.abc import Mapping
from typing import Annotated, TypeVar, cast

import msgspec
from aiohttp import web

from broker.config.effective import EffectiveConfig
from broker.metadata.service import Metadata
from broker.metadata.topics import Topic
from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import INT64_MAX

T = TypeVar("T")
Natural = Annotated[int, msgspec.Meta(ge=0, le=INT64_MAX)]

API = "/api/v1"
PARTS = web.AppKey[Mapping[type, object]]("parts")

_STATUS = {  # any other code is the caller's mistake
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: 404,
    ErrorCode.GROUP_ID_NOT_FOUND: 404,
    ErrorCode.TOPIC_DELETION_DISABLED: 403,
    ErrorCode.TOPIC_ALREADY_EXISTS: 409,
    ErrorCode.UNKNOWN_TOPIC_ID: 409,
    ErrorCode.NON_EMPTY_GROUP: 409,
    ErrorCode.MESSAGE_TOO_LARGE: 413,
    ErrorCode.UNKNOWN_SERVER_ERROR: 500,
    ErrorCode.CORRUPT_MESSAGE: 500,
    ErrorCode.KAFKA_STORAGE_ERROR: 500,
    ErrorCode.NOT_LEADER_OR_FOLLOWER: 503,
    ErrorCode.LEADER_NOT_AVAILABLE: 503,
    ErrorCode.BROKER_NOT_AVAILABLE: 503,
    ErrorCode.OFFSET_NOT_AVAILABLE: 503,
    ErrorCode.NOT_ENOUGH_REPLICAS: 503,
    ErrorCode.NOT_COORDINATOR: 503,
    ErrorCode.COORDINATOR_NOT_AVAILABLE: 503,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS: 503,
    ErrorCode.REQUEST_TIMED_OUT: 503,
}


class Nothing(msgspec.Struct, forbid_unknown_fields=True):
    """The arguments of a request that takes none."""


class Keyed(msgspec.Struct, forbid_unknown_fields=True):
    key: str | None = None
    key_base64: bytes | None = None

    def key_bytes(self) -> bytes | None:
        return text_or_bytes("key", self.key, self.key_base64)


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400, code: str = "INVALID_REQUEST") -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": {"code": code, "message": message}}

    @classmethod
    def of(cls, error: KafkaError) -> "Refusal":
        name = error.code.name
        return cls(error.message or name, _STATUS.get(error.code, 400), name)


def part(holder: web.Request | web.Application, kind: type[T]) -> T:
    """One of the broker's parts, by its class. `broker/server.py` lists those that routes get."""
    app = holder if isinstance(holder, web.Application) else holder.app
    return cast(T, app[PARTS][kind])


def config_of(request: web.Request) -> EffectiveConfig:
    return part(request, Metadata).image.config


def topic_of(request: web.Request, name: str | None = None) -> Topic:
    """By default, the one that the path's `{topic}` names."""
    name = request.match_info["topic"] if name is None else name
    if topic := part(request, Metadata).image.topics.get(name):
        return topic
    raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {name[:249]!r}.")


def check_partition(topic: Topic, index: int | None) -> None:
    if index is not None and not 0 <= index < len(topic.partitions):
        message = f"{topic.name} has no partition {index}."
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)


def text_or_bytes(name: str, text: str | None, data: bytes | None) -> bytes | None:
    """For an argument that is given as NAME or as NAME_base64."""
    if text is not None and data is not None:
        raise Refusal(f"Give {name} or {name}_base64, not both.")
    return data if text is None else text.encode(errors="surrogateescape")


async def arguments(request: web.Request, shape: type[T]) -> T:
    """From the query of a GET, and from the JSON body, which may be empty, of anything else."""
    try:
        if request.method in ("GET", "HEAD"):
            return msgspec.convert(dict(request.query), shape, strict=False)
        if request.query:  # ignoring `?partition=1` would widen a command to the whole topic
            raise Refusal(f"A {request.method} takes its arguments as a JSON body, not a query.")
        return msgspec.json.decode((await request.read()).strip() or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(f"Bad arguments: {str(error)[:500]}") from None


def reply(value: object, status: int = 200) -> web.Response:
    """JSON, in which `bytes` are base64."""
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, content_type="application/json")


Scalar = str | bool | int | float


def setting_texts(settings: Mapping[str, Scalar]) -> dict[str, str]:
    """JSON's numbers and booleans, as a settings file would have them."""
    return {
        key: value if isinstance(value, str) else str(value).lower()
        for key, value in settings.items()
    }
