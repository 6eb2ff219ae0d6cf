"""Messages to bytes and back.

A message is declared once (see `declare`), and resolved for a version (`layout`). The layout is
walked in C (`_native`), or else compiled to straight-line Python (`generated`).
"""

from collections import Counter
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
from protocol.codec.generated import Generated
from protocol.codec.layout import layout_of
from protocol.codec.primitives import MAX_ELEMENTS, MAX_STRING_BYTES

try:
    from protocol.codec._native import Codec, frame_size, id_if_repeated

    COMPILED = True
except ImportError:
    from protocol.codec.frames import frame_size, id_if_repeated

    COMPILED = False

__all__ = [
    "COMPILED",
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
    "frame_size",
    "framer",
    "id_if_repeated",
]

M = TypeVar("M", bound=Message)


def decoder(cls: type[M], version: int) -> Callable[[memoryview, int], M]:
    """A function of a buffer that ends with the frame, and the position where the message starts.

    It ignores trailing bytes and raises only MalformedMessage. Records are views of the buffer.
    """
    return _codec(cls, version).decode


def encoder(cls: type[M], version: int) -> Callable[[M], bytes]:
    """The function leaves out fields that `version` lacks, and may raise UnencodableMessage."""
    return _codec(cls, version).encode


def framer(
    cls: type[M], version: int, errors: Counter[int] | None = None
) -> Callable[[bytes, M], bytes | list[Any]]:
    """Like `encoder`, for a whole frame: its size, a header that is given, and the message.

    If there are records that are not `bytes`, the frame is a list that holds them as they are.
    It counts in `errors` each error code that it writes, which costs nothing while all are 0.
    """
    return _new_codec(cls, version, errors).frame


def decode(cls: type[M], version: int, data: bytes | bytearray | memoryview) -> M:
    return decoder(cls, version)(memoryview(data), 0)


def encode(message: Message, version: int) -> bytes:
    return encoder(type(message), version)(message)


@cache
def _codec(cls: type[Message], version: int) -> Generated:
    return _new_codec(cls, version, None)


def _new_codec(cls: type[Message], version: int, errors: Counter[int] | None) -> Generated:
    layout = layout_of(cls, version)
    generated = Generated(layout, f"{cls.__name__} v{version}", errors)
    return Codec(layout, generated) if COMPILED else generated
