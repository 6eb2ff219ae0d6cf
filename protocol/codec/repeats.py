"""Requests whose headers are alike, and their replies. `_repeats.pxi` is this in C."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from protocol.errors import MalformedMessage

MAX_REPEATS = 64

_SIZE_BYTES = 4
_ID_START, _ID_END = 4, 8  # the correlation id's place in a request's header


def frame_size(frames: memoryview, position: int) -> int:
    """The size that the frame at `position` announces, which may be negative."""
    if not 0 <= position <= len(frames) - _SIZE_BYTES:
        raise IndexError(position)
    return int.from_bytes(frames[position : position + _SIZE_BYTES], signed=True)


def id_if_repeated(frame: memoryview, header: bytes) -> bytes | None:
    """The correlation id of a frame that begins with `header`, whatever id that has."""
    if (
        _ID_END <= len(header) <= len(frame)
        and frame[:_ID_START] == header[:_ID_START]
        and frame[_ID_END : len(header)] == header[_ID_END:]
    ):
        return bytes(frame[_ID_START:_ID_END])
    return None


class Repeats:
    """Decodes the frames at the front of `frames` that have `header`, but for its correlation id.

    It ends before any other frame, and before one that is unfinished, too large or malformed.
    """

    def __init__(
        self,
        frames: memoryview,
        header: bytes,
        max_size: int,
        decode: Callable[[memoryview, int], Any],
    ) -> None:
        self._frames = frames
        self._header = header
        self._max_size = max_size
        self._decode = decode
        self._ids: list[bytes] = []
        self._bounds = [0]

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        header, start = self._header, self._bounds[-1] + _SIZE_BYTES
        size = int.from_bytes(self._frames[start - _SIZE_BYTES : start])
        frame = self._frames[start : start + size]
        if not (
            len(self._ids) < MAX_REPEATS
            and size == len(frame) <= self._max_size
            and (correlation_id := id_if_repeated(frame, header))
        ):
            raise StopIteration
        try:
            request = self._decode(frame, len(header))
        except MalformedMessage:
            raise StopIteration from None
        self._ids.append(correlation_id)
        self._bounds.append(start + size)
        return request

    def correlation_id(self, index: int) -> bytes:
        return self._ids[index]

    def size_of_first(self, count: int) -> int:
        """How many bytes those frames take, with their sizes."""
        return self._bounds[count]

    def replies(
        self, responses: Sequence[Any], tags: bytes, frame: Callable[[bytes, Any], Any]
    ) -> bytes:
        """The frames that answer the first requests. `tags` follow each correlation id."""
        return b"".join(
            frame(self._ids[index] + tags, response)
            for index, response in enumerate(responses)
            if response is not None
        )
