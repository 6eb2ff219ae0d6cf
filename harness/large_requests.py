"""For each list in each request that is served, a request in which that list is long."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from broker.requests.registry import SERVED
from protocol.codec.declare import Fixed, Request
from protocol.codec.layout import Array, Blob, Layout, Shape, layout_of

Path = tuple[str, ...]
# From the number of entries, to the request and its version.
Builder = Callable[[int], tuple[Request, int]]

# What else a request needs, to get as far as its list.
_FIELDS: dict[str, Any] = {"acks": 1, "resource_type": 2, "allow_auto_topic_creation": False}
_LAST_WITH_NAMES = {"Produce": 12, "Fetch": 12, "DeleteTopics": 5, "AddPartitionsToTxn": 3}


def large_requests() -> dict[str, Builder]:
    """By a name such as `Fetch.topics.partitions`. The entries differ, and name nothing real."""
    found: dict[str, Builder] = {}
    for api, (_, highest) in SERVED.items():
        title = api.name.title().replace("_", "")
        cls = getattr(import_module(f"protocol.messages.{api.name.lower()}"), f"{title}Request")
        version = _LAST_WITH_NAMES.get(title, highest)
        layout = layout_of(cls, version)
        for path in _lists_in(layout):
            found[".".join((title, *path))] = partial(_request, layout, version, path)
    return found


def _lists_in(layout: Layout) -> Iterator[Path]:
    for field in layout.inline:
        if isinstance(field.shape, Array):
            yield (field.name,)
            if isinstance(element := field.shape.element, Layout):
                yield from ((field.name, *rest) for rest in _lists_in(element))


def _request(layout: Layout, version: int, path: Path, count: int) -> tuple[Request, int]:
    return _struct(layout, 0, path, count), version


def _struct(layout: Layout, number: int, path: Path, count: int) -> Any:
    values = {}
    for position, field in enumerate(layout.inline):
        shape = field.shape
        if isinstance(shape, Array) and path[:1] == (field.name,):
            numbers = range(1 if path[1:] else count)
            values[field.name] = [_value(shape.element, each, path[1:], count) for each in numbers]
        elif field.name in _FIELDS:
            values[field.name] = _FIELDS[field.name]
        elif isinstance(shape, Array):
            values[field.name] = []
        elif shape is Blob.STRING or (position == 0 and shape == Fixed("i")):
            values[field.name] = _value(shape, number, (), 0)
    return layout.cls(**values)


def _value(shape: Shape, number: int, path: Path, count: int) -> Any:
    if isinstance(shape, Layout):
        return _struct(shape, number, path, count)
    if shape == Fixed("16s"):
        return (number + 1).to_bytes(16)
    if shape == Fixed("b"):
        return number % 100
    return f"name-{number}" if shape is Blob.STRING else number
