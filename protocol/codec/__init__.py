"""Messages to bytes and back.

A message is declared once (see `declare`), resolved for a version (`layout`), and compiled on first
use to straight-line code (`decoding`, `encoding`). `inspect.getsource` shows the result.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from protocol.codec.declare import (
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    Message,
    NullableSince,
    Request,
    Response,
    Since,
    Tag,
    UInt16,
    Until,
    Uuid,
)
from protocol.codec.decoding import compile_decoder
from protocol.codec.encoding import compile_encoder
from protocol.codec.layout import layout_of
from protocol.codec.primitives import MAX_ELEMENTS, MAX_STRING_BYTES

__all__ = [
    "MAX_ELEMENTS",
    "MAX_STRING_BYTES",
    "Float64",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Message",
    "NullableSince",
    "Request",
    "Response",
    "Since",
    "Tag",
    "UInt16",
    "Until",
    "Uuid",
    "decode",
    "decoder",
    "encode",
    "encoder",
    "parts_encoder",
]

M = TypeVar("M", bound=Message)


def decoder(cls: type[M], version: int) -> Callable[[memoryview, int], M]:
    """A function of a buffer that ends with the frame, and the position where the message starts.

    It ignores trailing bytes and raises only MalformedMessage. Records are views of the buffer.
    """
    return _decoder(cls, version)


def encoder(cls: type[M], version: int) -> Callable[[M], bytes]:
    """The function leaves out fields that `version` lacks, and may raise UnencodableMessage."""
    return _encoder(cls, version, False)


def parts_encoder(cls: type[M], version: int) -> Callable[[M], list[Any]]:
    """Like `encoder`, but non-empty records that are not `bytes` stay in the list as they are."""
    return _encoder(cls, version, True)


def decode(cls: type[M], version: int, data: bytes | bytearray | memoryview) -> M:
    return decoder(cls, version)(memoryview(data), 0)


def encode(message: Message, version: int) -> bytes:
    return encoder(type(message), version)(message)


@cache
def _decoder(cls: type[Message], version: int) -> Callable[[memoryview, int], Any]:
    return compile_decoder(layout_of(cls, version), f"{cls.__name__} v{version}")


@cache
def _encoder(cls: type[Message], version: int, in_parts: bool) -> Callable[[Any], Any]:
    return compile_encoder(layout_of(cls, version), f"{cls.__name__} v{version}", in_parts=in_parts)
