"""Builds the response that refuses a request, or the part of it that is about one topic."""

import sys
from functools import cache
from typing import Any, NamedTuple, get_args, get_type_hints

from msgspec.structs import replace

from broker.requests.context import Call
from broker.testing.shapes import Level, Path, error_path, full_path
from protocol.api_keys import ApiKey
from protocol.codec import Response, decode, encode
from protocol.errors import ErrorCode
from protocol.messages.metadata import MetadataRequestTopic
from protocol.uuids import ZERO_UUID

MESSAGE = "Injected by a test."
TOPIC_RESOURCE = 2

# An answer repeats these from its question.
_IDENTIFYING = (
    *("name", "topic", "topic_id", "index", "partition", "partition_index"),
    *("group_id", "producer_id", "resource_type", "resource_name", "entity"),
)
# Beside an error, Kafka has -1 in these.
_UNKNOWN = (
    *("base_offset", "high_watermark", "low_watermark", "committed_offset"),
    *("node_id", "port", "producer_id", "producer_epoch"),
)


class Refused(NamedTuple):
    response: Response
    rest: Any = None  # a request for the handler, whose answers join those in the list `field`
    field: str = ""


def is_about(request: Any, call: Call, topic: str) -> bool:
    path = full_path(request.API_KEY, call.version)
    return any(_names(entry, path, call, topic) for entry in _entries(request, path[0], call))


def refuse(request: Any, call: Call, code: ErrorCode, topic: str | None) -> Refused | None:
    """None if the response has no place for the error: there is no entry, or it is too old."""
    api, asking = request.API_KEY, type(request)
    kind = getattr(sys.modules[asking.__module__], asking.__name__.replace("Request", "Response"))
    path = error_path(api, call.version, code)
    if not path:
        response = _with_error(kind(), code)
        fits = decode(kind, call.version, encode(response, call.version)).error_code
        return Refused(response) if fits else None
    level, whole_path = path[0], full_path(api, call.version)
    struck, spared = list[Any](), list[Any]()
    for entry in _entries(request, level, call):
        hit = topic is None or _names(entry, whole_path, call, topic)
        (struck if hit else spared).append(entry)
    if not (answers := _answers(kind, struck, path, code)):
        return None
    # Metadata lists the brokers even when it refuses every topic.
    has_rest = spared or api == ApiKey.METADATA
    rest = replace(request, **{level.asked: spared}) if has_rest else None
    return Refused(kind(**{level.answered: answers}), rest, level.answered)


def _entries(request: Any, level: Level, call: Call) -> list[Any]:
    entries = getattr(request, level.asked)
    if request.API_KEY == ApiKey.METADATA and (entries is None or not (entries or call.version)):
        return [MetadataRequestTopic(name=name) for name in call.parts.metadata.image.topics]
    if request.API_KEY == ApiKey.ALTER_USER_SCRAM_CREDENTIALS:
        return list({each.name: each for each in (*request.deletions, *entries)}.values())
    if request.API_KEY == ApiKey.ALTER_REPLICA_LOG_DIRS:
        return [topic for directory in entries for topic in directory.topics]
    return entries or []


def _names(entry: Any, path: Path, call: Call, topic: str) -> bool:
    if not path[0].has_topics:
        inner = getattr(entry, path[1].asked) or ()
        return any(_names(each, path[1:], call, topic) for each in inner)
    if isinstance(entry, str):
        return entry == topic
    if hasattr(entry, "resource_type"):
        return (entry.resource_type, entry.resource_name) == (TOPIC_RESOURCE, topic)
    if (topic_id := getattr(entry, "topic_id", ZERO_UUID)) != ZERO_UUID:
        known = call.parts.metadata.image.topics_by_id.get(topic_id)
        return known is not None and known.name == topic
    return topic in (getattr(entry, "name", None), getattr(entry, "topic", None))


def _answers(parent: type, entries: list[Any], path: Path, code: ErrorCode) -> list[Any]:
    level, inner = path[0], path[1:]
    kind, answers = _entry_type(parent, level.answered), []
    for entry in entries:
        answer = kind()
        if not inner:
            _with_error(answer, code)
        elif below := _answers(kind, getattr(entry, inner[0].asked) or [], inner, code):
            setattr(answer, inner[0].answered, below)
        else:
            continue
        for name in _IDENTIFYING:
            if hasattr(answer, name) and name in getattr(entry, "__struct_fields__", ()):
                setattr(answer, name, getattr(entry, name))
        for name, source in level.renamed.items():
            setattr(answer, name, entry if source is None else getattr(entry, source))
        answers.append(answer)
    return answers


def _with_error(answer: Any, code: ErrorCode) -> Any:
    values = {"error_code": code, "partition_error_code": code, "error_message": MESSAGE}
    for name, value in (values | dict.fromkeys(_UNKNOWN, -1)).items():
        if hasattr(answer, name):
            setattr(answer, name, value)
    return answer


@cache
def _entry_type(parent: type, field: str) -> Any:
    return get_args(get_type_hints(parent)[field])[0]
