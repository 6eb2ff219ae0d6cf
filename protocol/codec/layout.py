"""The fields of a message at one version, as a tree from which its reader and writer are built."""

import struct
from collections.abc import Callable, Sized
from enum import Enum, auto
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from msgspec import NODEFAULT, Struct
from msgspec.structs import FieldInfo, fields

from protocol.codec.declare import Fixed, Message, NullableSince, Request, Since, Tag, Until
from protocol.codec.primitives import MAX_ELEMENTS, MAX_REQUEST_ELEMENTS


class Blob(Enum):
    """A length, then that many bytes."""

    STRING = auto()
    BYTES = auto()
    RECORDS = auto()


class Array(Struct, frozen=True):
    element: "Shape"


class Field(Struct, frozen=True):
    name: str
    shape: "Shape"
    nullable: bool  # on the wire, at this version
    optional: bool  # in Python, where the field may hold None whatever the version
    tag: int | None
    make_default: Callable[[], Any] | None

    @property
    def is_error_code(self) -> bool:
        return self.name in ("error_code", "partition_error_code")


class Layout(Struct, frozen=True):
    """A struct's fields at one version."""

    cls: type[Struct]
    flexible: bool
    inline: tuple[Field, ...]
    tagged: tuple[Field, ...]  # in the order of their tags
    absent: tuple[Field, ...]

    @property
    def max_elements(self) -> int:
        return MAX_REQUEST_ELEMENTS if issubclass(self.cls, Request) else MAX_ELEMENTS


Shape = Fixed | Blob | Array | Layout

_PLAIN_SHAPES: dict[Any, Shape] = {
    bool: Fixed("?"),
    str: Blob.STRING,
    bytes: Blob.BYTES,
    memoryview: Blob.RECORDS,
    Sized: Blob.RECORDS,
}

_declared_fields = cache(fields)


def layout_of(cls: type[Message], version: int) -> Layout:
    if version not in cls.VERSIONS:
        first, last = cls.VERSIONS[0], cls.VERSIONS[-1]
        raise ValueError(f"{cls.__name__} has versions {first} to {last}, not {version}")
    return _layout(cls, version, cls.is_flexible(version))


def length_format(shape: Blob | Array) -> str:
    """The `struct` format of the length prefix in versions that are not flexible."""
    return "h" if shape is Blob.STRING else "i"


def smallest_size(shape: Shape, flexible: bool) -> int:
    """A lower bound on the bytes that a value takes."""
    if isinstance(shape, Fixed):
        return struct.calcsize(">" + shape.format)
    if isinstance(shape, Layout):
        return flexible + sum(
            1 if field.nullable else smallest_size(field.shape, flexible) for field in shape.inline
        )
    return 1 if flexible else struct.calcsize(">" + length_format(shape))


def _layout(cls: type[Struct], version: int, flexible: bool) -> Layout:
    inline, tagged, absent = [], [], []
    for declared in _declared_fields(cls):
        field, in_version = _field(declared, version, flexible)
        if not in_version or (field.tag is not None and not flexible):
            absent.append(field)
        elif field.tag is None:
            inline.append(field)
        else:
            tagged.append(field)
    for field in tagged + absent:
        if field.make_default is None:
            raise TypeError(f"{cls.__name__}.{field.name} can be left out, so it needs a default")
    tagged.sort(key=lambda field: field.tag or 0)
    return Layout(cls, flexible, tuple(inline), tuple(tagged), tuple(absent))


def _field(declared: FieldInfo, version: int, flexible: bool) -> tuple[Field, bool]:
    """The field, and whether `version` has it."""
    hint, marks = _split(declared.type)
    optional = get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)
    if optional:
        (hint,) = (choice for choice in get_args(hint) if choice is not NoneType)
    shape = _shape(hint if optional else declared.type, version, flexible)
    if optional and isinstance(shape, Fixed):
        raise TypeError(f"{declared.name} has a fixed width, so it cannot be null")

    in_version, nullable, tag = True, optional, None
    for mark in marks:
        match mark:
            case Since(first):
                in_version &= version >= first
            case Until(last):
                in_version &= version <= last
            case NullableSince(first):
                nullable &= version >= first
            case Tag(number):
                tag = number
    return Field(declared.name, shape, nullable, optional, tag, _default(declared)), in_version


def _shape(annotation: Any, version: int, flexible: bool) -> Shape:
    hint, marks = _split(annotation)
    for mark in marks:
        if isinstance(mark, Fixed):
            return mark
    if hint in _PLAIN_SHAPES:
        return _PLAIN_SHAPES[hint]
    if get_origin(hint) is list:
        return Array(_shape(get_args(hint)[0], version, flexible))
    if isinstance(hint, type) and issubclass(hint, Struct):
        return _layout(hint, version, flexible)
    raise TypeError(f"{annotation!r} has no wire format")


def _split(annotation: Any) -> tuple[Any, tuple[object, ...]]:
    if get_origin(annotation) is Annotated:
        return annotation.__origin__, annotation.__metadata__
    return annotation, ()


def _default(declared: FieldInfo) -> Callable[[], Any] | None:
    if declared.default_factory is not NODEFAULT:
        factory: Callable[[], Any] = declared.default_factory
        return factory
    return None if declared.default is NODEFAULT else lambda: declared.default
