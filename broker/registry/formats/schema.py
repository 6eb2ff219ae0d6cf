"""What a parsed schema can do in any format, and how to get one."""

import importlib
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import thread_time
from types import FrameType
from typing import Any

import msgspec

from broker.runtime.extras import require_extra

MAX_DEPTH = 100  # of a schema's JSON
MAX_STEPS = 200_000  # to compare two schemas, or to encode one value
MAX_SECONDS = 10.0  # of CPU, to parse a schema or to compare two

_MODULES = {"AVRO": "avro_schema", "JSON": "json_schema", "PROTOBUF": "protobuf_schema"}
FORMATS = tuple(_MODULES)


class Invalid(Exception):
    """A schema breaks the rules of its format, or a value does not fit its schema."""


class Schema(ABC):
    # Equal for two texts that differ only in layout, and for two that normalise to the same.
    identity: str | bytes
    normal_identity: str | bytes

    def __init__(self, references: Mapping[str, "Schema"]) -> None:
        self.references = references

    @abstractmethod
    def text(self, normalize: bool) -> str:
        """As it is stored."""

    @abstractmethod
    def problems_reading(self, writer: Any) -> Iterator[str]:
        """Why it cannot read all that `writer`, of the same format, can write."""

    @abstractmethod
    def decode(self, payload: bytes) -> object:
        """As JSON values, from the bytes that follow a record's schema id. Raises Invalid."""

    @abstractmethod
    def encode(self, value: object) -> bytes:
        """The reverse of `decode`. Raises Invalid."""

    def all_references(self) -> list[tuple[str, Any]]:
        """The direct and the indirect ones by name, each after those that it uses."""
        found: dict[tuple[str, int], Schema] = {}

        def visit(schema: Schema) -> None:
            for name, each in schema.references.items():
                if (name, id(each)) not in found:
                    visit(each)
                    found[name, id(each)] = each

        visit(self)
        return [(name, each) for (name, _), each in found.items()]


def parse(format_: str, text: str, references: Mapping[str, Schema]) -> Schema:
    """Raises Invalid, or StartupError without the extra."""
    if format_ not in FORMATS:
        raise Invalid(f"the type {format_[:40]!r} is not one of {', '.join(FORMATS)}")
    try:
        module = importlib.import_module(f"{__package__}.{_MODULES[format_]}")
    except ModuleNotFoundError:
        require_extra("registry", "Reading a schema")
        raise
    with as_invalid(), _limited_time():
        schema: Schema = module.Parsed(text.removeprefix("\ufeff"), references)
    if any(type(each) is not type(schema) for each in references.values()):
        raise Invalid("it refers to a schema of another format")
    return schema


def problems_reading(reader: Schema, writer: Schema) -> list[str]:
    """Empty only if the reader is known to read all that the writer can write."""
    if type(reader) is not type(writer):
        return ["the format has changed"]
    try:
        with as_invalid(), _limited_time():
            return list(dict.fromkeys(reader.problems_reading(writer)))
    except Invalid as error:
        return [f"it cannot be decided: {error}"]


class Steps:
    """Bounds work whose size the author of a schema or a record chooses."""

    def __init__(self, most: int = MAX_STEPS) -> None:
        self._most = self._left = most

    def take(self, count: int = 1) -> None:
        self._left -= count
        if self._left < 0:
            raise Invalid(f"it takes more than {self._most} steps")


class _OutOfTime(BaseException):
    """No Exception, which a library might catch."""


@contextmanager
def _limited_time() -> Iterator[None]:
    """The libraries count no steps, and some of their work grows with the square of its input."""
    deadline, calls, previous = thread_time() + MAX_SECONDS, 0, sys.gettrace()

    def on_call(frame: FrameType, *_: object) -> None:
        nonlocal calls
        calls += 1
        # A generator may be running only to be discarded, and Python then drops what it raises.
        if calls > 1000 and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            calls = 0
            if thread_time() > deadline:
                raise _OutOfTime

    sys.settrace(on_call)  # for this thread alone
    try:
        yield
    except _OutOfTime:
        raise Invalid(f"it takes more than {MAX_SECONDS:g} seconds") from None
    finally:
        sys.settrace(previous)


@contextmanager
def as_invalid(*kinds: type[Exception]) -> Iterator[None]:
    """For a library's complaints about its input."""
    try:
        yield
    except RecursionError:
        raise Invalid("it is nested too deeply") from None
    except kinds as error:
        cause: BaseException = error
        while cause.__context__:  # the outer ones quote whole schemas
            cause = cause.__context__
        raise Invalid(" ".join(str(cause)[:500].split())) from None


def load_json(text: str) -> Any:
    with as_invalid(msgspec.DecodeError, UnicodeError):
        document = msgspec.json.decode(text)
    level = [document]
    for _ in range(MAX_DEPTH):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [v for each in nested for v in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise Invalid(f"it is nested more than {MAX_DEPTH} deep")
    return document


def dump_json(document: object, *, sort: bool = False) -> str:
    return msgspec.json.encode(document, order="sorted" if sort else None).decode()
