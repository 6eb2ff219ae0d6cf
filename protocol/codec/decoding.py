"""Generates the Python function that reads one version of a message."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from protocol.codec.declare import Fixed
from protocol.codec.layout import Array, Blob, Field, Layout, Shape, length_format, smallest_size
from protocol.codec.primitives import MAX_STRING_BYTES
from protocol.codec.source import Source

_BLOB_VALUES = {
    # Like Kafka, read invalid UTF-8 as U+FFFD.
    Blob.STRING: "str(buffer[position:end], 'utf-8', 'replace')",
    Blob.BYTES: "bytes(buffer[position:end])",
    Blob.RECORDS: "buffer[position:end]",
}


def compile_decoder(layout: Layout, title: str) -> Callable[[memoryview, int], Any]:
    source = Source(title)
    with source.block("def decode(buffer, position)"):
        source.line("limit = len(buffer)")
        source.line(f"budget = {layout.max_elements}")
        # Reads of a fixed width check no bounds: they raise at the end of the buffer.
        with source.block("try"):
            source.line(f"return {_Reader(source, layout.flexible).struct(layout)}")
        with source.block("except (IndexError, struct.error)"):
            source.line(f"raise MalformedMessage({title + ' is cut short'!r}) from None")
    return source.compile("decode")


class _Reader:
    """Writes the statements that read values, holding fixed-width ones back to read together."""

    def __init__(self, source: Source, flexible: bool) -> None:
        self._source = source
        self._flexible = flexible
        self._fixed: list[tuple[str, str]] = []  # variable and format

    def struct(self, layout: Layout) -> str:
        """Reads the fields, and returns the expression that builds the struct from them."""
        values = {field.name: self._source.name(field.name) for field in layout.inline}
        for field in layout.inline:
            where = f"{layout.cls.__name__}.{field.name}"
            self._value(values[field.name], field.shape, where, field.nullable)
        self._flush_fixed()
        if layout.tagged:
            values |= self._known_tags(layout)
        elif self._flexible:
            self._line(
                "if buffer[position]: position, budget = skip_tags(buffer, position, budget)"
            )
            self._line("else: position += 1")

        names = list(layout.cls.__struct_fields__)
        while names and names[-1] not in values:
            names.pop()
        values |= {field.name: self._default(field) for field in layout.absent}
        constructor = self._source.constant(layout.cls.__name__, layout.cls)
        return f"{constructor}({', '.join(values[name] for name in names)})"

    def _known_tags(self, layout: Layout) -> dict[str, str]:
        values = {field.name: self._source.name(field.name) for field in layout.tagged}
        for field in layout.tagged:
            self._line(f"{values[field.name]} = {self._default(field)}")
        with self._block("if not buffer[position]"):
            self._line("position += 1")
        with self._block("else"):
            self._line("size, position = read_tag_count(buffer, position, budget)")
            self._line("budget -= size")
            with self._block("for _ in range(size)"):
                self._line("tag, position = read_varint(buffer, position)")
                for field in layout.tagged:
                    with self._block(f"if tag == {field.tag}"):
                        self._tagged_value(values[field.name], field, layout)
                        self._line("continue")
                self._line("position = skip_tagged_value(buffer, position)")
        return values

    def _tagged_value(self, target: str, field: Field, owner: Layout) -> None:
        # Like Kafka, go by the type of a known tag and not by its stated size.
        self._line("size, position = read_varint(buffer, position)")
        if field.nullable and isinstance(field.shape, Layout):
            self._line("present, position = read_varint(buffer, position)")
            self._struct_or_null(target, field.shape, "present")
        else:
            self._value(target, field.shape, f"{owner.cls.__name__}.{field.name}", field.nullable)

    def _value(self, target: str, shape: Shape, where: str, nullable: bool) -> None:
        if isinstance(shape, Fixed):
            self._fixed.append((target, shape.format))
        elif isinstance(shape, Layout):
            if nullable:
                self._fixed.append(("present", "b"))
                self._struct_or_null(target, shape, "present >= 0")
            else:
                self._line(f"{target} = {self.struct(shape)}")
        else:
            self._length(shape, where)
            if nullable:
                self._line(f"if size == -1: {target} = None")
                with self._block("else"):
                    self._contents(target, shape, where)
            else:
                self._contents(target, shape, where)

    def _struct_or_null(self, target: str, layout: Layout, is_present: str) -> None:
        with self._block(f"if {is_present}"):
            self._line(f"{target} = {self.struct(layout)}")
        self._line(f"else: {target} = None")

    def _length(self, shape: Blob | Array, where: str) -> None:
        """Reads a length prefix into `size`, which is -1 for null."""
        if not self._flexible:
            self._fixed.append(("size", length_format(shape)))
            return
        self._line("size = buffer[position] - 1")
        self._line("if size < 127: position += 1")
        with self._block("else"):
            self._line("size, position = read_varint(buffer, position)")
            self._line("size -= 1")
            if shape is Blob.STRING:
                self._line(f"if size > {MAX_STRING_BYTES}: raise bad_length({where!r}, size)")

    def _contents(self, target: str, shape: Blob | Array, where: str) -> None:
        if isinstance(shape, Array):
            self._elements(target, shape.element, where)
            return
        self._line("end = position + size")
        self._line(f"if size < 0 or end > limit: raise bad_length({where!r}, size)")
        self._line(f"{target} = {_BLOB_VALUES[shape]}")
        self._line("position = end")

    def _elements(self, target: str, element: Shape, where: str) -> None:
        width = smallest_size(element, self._flexible)
        with self._block(f"if size < 0 or size > budget or size * {width} > limit - position"):
            self._line(f"raise bad_count({where!r}, size, budget)")
        self._line("budget -= size")
        if isinstance(element, Fixed) and len(element.format) == 1:
            numbers = f"struct.unpack_from(f'>{{size}}{element.format}', buffer, position)"
            self._line(f"{target} = list({numbers})")
            self._line(f"position += size * {width}")
            return
        self._line(f"{target} = []")
        with self._block("for _ in range(size)"):
            if isinstance(element, Layout):
                item = self.struct(element)
            else:
                item = self._source.name("item")
                self._value(item, element, where, nullable=False)
            self._line(f"{target}.append({item})")

    def _default(self, field: Field) -> str:
        assert field.make_default is not None
        default = field.make_default()
        if default is field.make_default():
            return self._source.constant("default", default)
        return "[]" if default == [] else self._source.constant("new", field.make_default) + "()"

    def _flush_fixed(self) -> None:
        if not self._fixed:
            return
        targets, formats = zip(*self._fixed, strict=True)
        self._fixed.clear()
        packing = struct.Struct(">" + "".join(formats))
        unpack = self._source.constant("unpack", packing.unpack_from)
        self._source.line(f"{', '.join(targets)}, = {unpack}(buffer, position)")
        self._source.line(f"position += {packing.size}")

    def _line(self, text: str) -> None:
        self._flush_fixed()
        self._source.line(text)

    @contextmanager
    def _block(self, opening: str) -> Iterator[None]:
        self._flush_fixed()
        with self._source.block(opening):
            yield
            self._flush_fixed()
