"""Generates the Python function that writes one version of a message."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from protocol.codec.declare import Fixed
from protocol.codec.layout import Array, Blob, Field, Layout, Shape, length_format
from protocol.codec.primitives import MAX_STRING_BYTES, SHORT_LENGTHS
from protocol.codec.source import Source


def compile_encoder(layout: Layout, title: str, *, in_parts: bool) -> Callable[[Any], Any]:
    """With `in_parts`, the function returns a list in which records are not copied."""
    function = "encode_parts" if in_parts else "encode"
    source = Source(title)
    with source.block(f"def {function}(message)"):
        source.line("pieces = []")
        if in_parts:
            source.line("parts = []")
        with source.block("try"):
            writer = _Writer(source, layout.flexible, "pieces", in_parts=in_parts)
            writer.struct("message", layout)
            writer.flush_fixed()
        with source.block("except (struct.error, UnicodeError) as error"):
            source.line(f"raise UnencodableMessage({title + ': '!r} + str(error)) from error")
        if in_parts:
            source.line("if pieces: parts.append(b''.join(pieces))")
            source.line("return parts")
        else:
            source.line("return b''.join(pieces)")
    return source.compile(function)


class _Writer:
    """Writes statements that append values to a list, packing adjacent fixed-width ones at once."""

    def __init__(self, source: Source, flexible: bool, sink: str, *, in_parts: bool) -> None:
        self._source = source
        self._flexible = flexible
        self._sink = sink
        self._in_parts = in_parts
        self._fixed: list[tuple[str, str]] = []  # expression and format

    def struct(self, value: str, layout: Layout) -> None:
        for field in layout.inline:
            self._field(value, field, layout)
        if layout.tagged:
            self._tag_section(value, layout)
        elif self._flexible:
            self._fixed.append(("0", "B"))

    def flush_fixed(self) -> None:
        if not self._fixed:
            return
        values, formats = zip(*self._fixed, strict=True)
        self._fixed.clear()
        packing = struct.Struct(">" + "".join(formats))
        if all(value.lstrip("-").isdigit() for value in values):
            packed = repr(packing.pack(*map(int, values)))
        else:
            packed = f"{self._source.constant('pack', packing.pack)}({', '.join(values)})"
        self._source.line(f"{self._sink}.append({packed})")

    def _tag_section(self, owner: str, layout: Layout) -> None:
        tags = self._source.name("tags")
        self._line(f"{tags} = []")
        for field in layout.tagged:
            with self._block(f"if {self._differs_from_default(f'{owner}.{field.name}', field)}"):
                sink = self._source.name("pieces")
                self._line(f"{sink} = []")
                writer = _Writer(self._source, self._flexible, sink, in_parts=False)
                writer._field(owner, field, layout)
                writer.flush_fixed()
                self._line(f"{tags}.append(tagged_field({field.tag}, {sink}))")
        self._append(f"tag_section({tags}) if {tags} else b'\\0'")

    def _differs_from_default(self, value: str, field: Field) -> str:
        assert field.make_default is not None
        default = self._source.constant("default", field.make_default())
        if isinstance(field.shape, Layout):
            # Comparing structs is slow, and an untouched field holds the default itself.
            return f"{value} is not {default} and {value} != {default}"
        return f"{value} != {default}"

    def _field(self, owner: str, field: Field, layout: Layout) -> None:
        shape, where = field.shape, f"{layout.cls.__name__}.{field.name}"
        if isinstance(shape, Fixed):
            self._value(f"{owner}.{field.name}", shape, where)
            return
        value = self._source.name(field.name)
        # An assignment writes nothing, so it needs no flush.
        self._source.line(f"{value} = {owner}.{field.name}")
        if not field.nullable:
            if field.optional:
                self._source.line(f"if {value} is None: {value} = {self._empty(shape)}")
            self._value(value, shape, where)
            return
        with self._block(f"if {value} is None"):
            self._fixed.append(self._null(shape, tagged=field.tag is not None))
        with self._block("else"):
            if isinstance(shape, Layout):
                self._fixed.append(("1", "b"))
            self._value(value, shape, where)

    def _empty(self, shape: Blob | Array | Layout) -> str:
        if isinstance(shape, Layout):
            return self._source.constant("new", shape.cls) + "()"
        return "''" if shape is Blob.STRING else "b''" if isinstance(shape, Blob) else "()"

    def _null(self, shape: Blob | Array | Layout, *, tagged: bool) -> tuple[str, str]:
        if isinstance(shape, Layout):
            return ("0", "B") if tagged else ("-1", "b")
        return ("0", "B") if self._flexible else ("-1", length_format(shape))

    def _value(self, value: str, shape: Shape, where: str) -> None:
        if isinstance(shape, Fixed):
            self._fixed.append((value, shape.format))
        elif isinstance(shape, Layout):
            self.struct(value, shape)
        else:
            if shape is Blob.STRING:
                self._source.line(f"{value} = {value}.encode()")
            self._source.line(f"size = len({value})")
            if shape is Blob.STRING:
                self._source.line(
                    f"if size > {MAX_STRING_BYTES}: raise string_too_long({where!r}, size)"
                )
            self._length(shape)
            self._contents(value, shape, where)

    def _length(self, shape: Blob | Array) -> None:
        if self._flexible:
            short = len(SHORT_LENGTHS)
            self._append(f"SHORT_LENGTHS[size] if size < {short} else write_varint(size + 1)")
        else:
            self._fixed.append(("size", length_format(shape)))

    def _contents(self, value: str, shape: Blob | Array, where: str) -> None:
        if isinstance(shape, Array):
            self._elements(value, shape.element, where)
        elif shape is not Blob.RECORDS:
            self._append(value)
        elif self._in_parts:
            self._line(f"if isinstance({value}, bytes): {self._sink}.append({value})")
            with self._block("elif size"):
                self._line(f"parts += b''.join({self._sink}), {value}")
                self._line(f"{self._sink}.clear()")
        else:
            self._line(f"if size: {self._sink}.append({value})")

    def _elements(self, value: str, element: Shape, where: str) -> None:
        if isinstance(element, Fixed) and len(element.format) == 1:
            self._append(f"struct.pack(f'>{{size}}{element.format}', *{value})")
            return
        item = self._source.name("item")
        with self._block(f"for {item} in {value}"):
            self._value(item, element, where)

    def _append(self, piece: str) -> None:
        self._line(f"{self._sink}.append({piece})")

    def _line(self, text: str) -> None:
        self.flush_fixed()
        self._source.line(text)

    @contextmanager
    def _block(self, opening: str) -> Iterator[None]:
        self.flush_fixed()
        with self._source.block(opening):
            yield
            self.flush_fixed()
