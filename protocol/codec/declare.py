"""The vocabulary in which messages are declared.

A message is a msgspec Struct whose fields stand in wire order:

    class ExampleRequest(Request):
        API_KEY = ApiKey.METADATA
        VERSIONS = range(0, 5)
        FLEXIBLE_FROM = 3

        timeout_ms: Int32 = 0                                     # in every version
        rack: Annotated[str | None, Since(2), Until(3)] = None    # in 2 and 3; nullable
        topics: Annotated[list[Topic] | None, NullableSince(1)] = []
        epoch: Annotated[Int64, Since(4), Tag(0)] = -1            # written unless it is -1

Besides the aliases below, a field may be a `bool`, `str`, `bytes`, another Struct, or a `list` of
any of these. Record batches are a `memoryview`, or a `Sized` where a file range may stand in.
"""

from typing import Annotated, ClassVar

from msgspec import Struct

from protocol.api_keys import ApiKey


class Message(Struct):
    """A top-level struct: the one that has versions."""

    VERSIONS: ClassVar[range]
    FLEXIBLE_FROM: ClassVar[int | None]

    @classmethod
    def is_flexible(cls, version: int) -> bool:
        """Whether `version` has varint lengths and tagged fields."""
        return cls.FLEXIBLE_FROM is not None and version >= cls.FLEXIBLE_FROM


class Request(Message):
    API_KEY: ClassVar[ApiKey]


class Response(Message):
    pass


class Since(Struct, frozen=True):
    """The first version that has the field."""

    version: int


class Until(Struct, frozen=True):
    """The last version that has the field."""

    version: int


class NullableSince(Struct, frozen=True):
    """The first version in which the field may be null. Before it, None is written as empty."""

    version: int


# Tags from here on are fields of our own, which Kafka and its clients skip.
FIRST_OWN_TAG = 10_000


class Tag(Struct, frozen=True):
    """The field travels in the tag section of flexible versions, unless it is at its default."""

    number: int


class Fixed(Struct, frozen=True):
    """A type of fixed width, given by its `struct` format."""

    format: str


Int8 = Annotated[int, Fixed("b")]
Int16 = Annotated[int, Fixed("h")]
UInt16 = Annotated[int, Fixed("H")]
Int32 = Annotated[int, Fixed("i")]
Int64 = Annotated[int, Fixed("q")]
Float64 = Annotated[float, Fixed("d")]
Uuid = Annotated[bytes, Fixed("16s")]
