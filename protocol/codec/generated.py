"""The codec in Python. It words the C codec's errors, and serves where that is not compiled."""

import struct
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

from protocol.codec.decoding import compile_decoder
from protocol.codec.encoding import compile_encoder
from protocol.codec.layout import Array, Layout

_pack_size = struct.Struct(">i").pack


class Generated:
    """One version of one message. Each direction is compiled when it is first used."""

    def __init__(self, layout: Layout, title: str, errors: Counter[int] | None = None) -> None:
        self.errors = errors  # of the error codes in the frames that it has written
        self._layout = layout
        self._title = title

    def decode(self, buffer: memoryview, position: int) -> Any:
        return self._decode(buffer, position)

    def encode(self, message: Any) -> bytes:
        return self._encode(message)

    def frame(self, header: bytes, message: Any) -> bytes | list[Any]:
        parts = self._encode_parts(message) or [b""]
        parts[0] = _pack_size(len(header) + sum(map(len, parts))) + header + parts[0]
        if self.errors is not None:
            _count_errors(self._layout, message, self.errors)
        whole: bytes = parts[0]
        return whole if len(parts) == 1 else parts

    @cached_property
    def _decode(self) -> Callable[[memoryview, int], Any]:
        return compile_decoder(self._layout, self._title)

    @cached_property
    def _encode(self) -> Callable[[Any], bytes]:
        return compile_encoder(self._layout, self._title, in_parts=False)

    @cached_property
    def _encode_parts(self) -> Callable[[Any], list[Any]]:
        return compile_encoder(self._layout, self._title, in_parts=True)


def _count_errors(layout: Layout, message: Any, errors: Counter[int]) -> None:
    for field in layout.inline:
        if not (value := getattr(message, field.name)):
            continue
        if field.is_error_code:
            errors[int(value)] += 1
        elif isinstance(field.shape, Layout):
            _count_errors(field.shape, value, errors)
        elif isinstance(field.shape, Array) and isinstance(field.shape.element, Layout):
            for element in value:
                _count_errors(field.shape.element, element, errors)
