"""The codec's features, on small declarations whose bytes can be written out."""

import traceback
import tracemalloc
from collections.abc import Sized
from typing import Annotated

import pytest
from msgspec import Struct, field

from protocol import codec
from protocol.codec import (
    MAX_ELEMENTS,
    MAX_STRING_BYTES,
    Int8,
    Int32,
    Message,
    NullableSince,
    Since,
    Tag,
    UInt16,
    Until,
    decode,
    decoder,
    encode,
    framer,
)
from protocol.codec.primitives import read_varint, write_varint
from protocol.errors import MalformedMessage, UnencodableMessage

CLASSIC, FLEXIBLE = 0, 1
hexadecimal = bytes.fromhex


@pytest.fixture(autouse=True, params=["native", "generated"])
def each_codec(request, monkeypatch):
    monkeypatch.setattr(codec, "COMPILED", codec.COMPILED and request.param == "native")
    monkeypatch.setattr(codec, "_codec", codec._codec.__wrapped__)


class Example(Message):
    VERSIONS = range(2)
    FLEXIBLE_FROM = FLEXIBLE


class Text(Example):
    text: str = ""


class Blob(Example):
    data: bytes | None = None


class Row(Struct):
    cells: list[Int8] = field(default_factory=list)


class Table(Example):
    rows: list[Row] = field(default_factory=list)


class Port(Struct, frozen=True):
    number: UInt16 = 0


class Tagged(Example):
    late: Annotated[Int32, Tag(200)] = -1
    first: Int8 = 0
    early: Annotated[str | None, Tag(0)] = None
    port: Annotated[Port | None, Tag(1)] = Port()


class Evolving(Example):
    old: Annotated[Int8, Until(0)] = 7
    new: Annotated[list[Int8], Since(1)] = field(default_factory=list)
    name: Annotated[str | None, NullableSince(1)] = ""
    names: Annotated[list[str] | None, NullableSince(1)] = None


class Batches(Example):
    first: Sized | None = None
    second: Sized | None = None


class FileRange:
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size


def test_a_version_leaves_out_the_fields_it_lacks_and_reads_them_as_defaults():
    message = Evolving(old=1, new=[2], name="", names=[])
    assert encode(message, 0) == hexadecimal("01 0000 00000000")
    assert encode(message, 1) == hexadecimal("0202 01 01 00")
    assert decode(Evolving, 0, encode(message, 0)) == Evolving(1, [], "", [])
    assert decode(Evolving, 1, encode(message, 1)) == Evolving(7, [2], "", [])


def test_decoded_messages_share_no_default_list():
    data = encode(Evolving(), 0)
    decode(Evolving, 0, data).new.append(1)
    assert decode(Evolving, 0, data).new == []


def test_none_is_written_as_empty_before_the_field_is_nullable():
    message = Evolving(name=None, names=None)
    assert decode(Evolving, 0, encode(message, 0)) == Evolving(name="", names=[])
    assert decode(Evolving, 1, encode(message, 1)) == message


def test_decoding_starts_at_the_position_and_ignores_what_follows_the_message():
    assert decoder(Text, CLASSIC)(memoryview(b"skip\0\2hi spare"), 4) == Text("hi")


def test_tagged_fields_are_written_in_tag_order_and_only_when_not_at_their_default():
    assert encode(Tagged(first=9, port=Port(0)), FLEXIBLE) == hexadecimal("09 00")
    message = Tagged(late=5, early="a")
    data = hexadecimal("00 02  00 02 0261  c801 04 00000005")
    assert encode(message, FLEXIBLE) == data
    assert decode(Tagged, FLEXIBLE, data) == message
    assert encode(message, CLASSIC) == b"\0"


@pytest.mark.parametrize(
    ("port", "data"), [(None, "00 01 01 01 00"), (Port(65535), "00 01 01 04 01 ffff 00")]
)
def test_a_tagged_struct_that_may_be_null_starts_with_a_varint_flag(port, data):
    assert encode(Tagged(port=port), FLEXIBLE) == hexadecimal(data)
    assert decode(Tagged, FLEXIBLE, hexadecimal(data)).port == port


def test_unknown_tags_are_skipped():
    among_known = hexadecimal("00 02  07 03 ffffff  c801 04 00000005")
    assert decode(Tagged, FLEXIBLE, among_known) == Tagged(late=5)
    in_each_row = hexadecimal("03  0201 01 05 02 ffff  0202 02 00 00 01 00  00")
    assert decode(Table, FLEXIBLE, in_each_row) == Table([Row([1]), Row([2])])


def test_invalid_utf8_reads_as_replacement_characters():
    assert decode(Text, CLASSIC, b"\0\4a\xff\xc3b").text == "a\ufffd\ufffdb"


def test_bytes_are_copied_and_records_are_views():
    buffer = bytearray(b"\0\0\0\1x\xff\xff\xff\xff")
    blob, batches = decode(Blob, CLASSIC, buffer), decode(Batches, CLASSIC, buffer)
    batches.first[0] = ord("y")
    assert buffer[4:5] == b"y"
    assert type(blob.data) is bytes and blob.data == b"x"


@pytest.mark.parametrize(
    ("cls", "version", "data", "complaint"),
    [
        (Text, CLASSIC, "ffff", "Text.text is null"),
        (Text, FLEXIBLE, "00 00", "Text.text is null"),
        (Table, CLASSIC, "ffffffff", "Table.rows is null"),
        (Table, FLEXIBLE, "02 00 00 00", "Row.cells is null"),
        (Evolving, CLASSIC, "00 ffff 00000000", "Evolving.name is null"),
        (Text, CLASSIC, "fffe", "negative length -2"),
        (Blob, CLASSIC, "80000000", "negative length"),
        (Table, CLASSIC, "fffffffe", "negative length -2"),
        (Text, CLASSIC, "0003 6162", "more than can follow"),
        (Blob, FLEXIBLE, "ffffffff0f", "more than can follow"),
        (Table, CLASSIC, "00000002 00000000", "Table.rows has the length 2"),
        (Text, FLEXIBLE, "8180808080 00 00", "longer than 5 bytes"),
        (Text, FLEXIBLE, "01 01 00 05 00", "a tagged field has the length 5"),
        (Tagged, FLEXIBLE, "00 01 09 05 00", "a tagged field has the length 5"),
        (Text, FLEXIBLE, "01 7f 00 00", "a tag section has the length 127"),
        (Text, FLEXIBLE, "81", "Text v1 is cut short"),
    ],
)
def test_malformed_input_is_refused_with_its_cause(cls, version, data, complaint):
    with pytest.raises(MalformedMessage, match=complaint):
        decode(cls, version, hexadecimal(data))


@pytest.mark.parametrize("count", [MAX_ELEMENTS, 2**31 - 1])
def test_a_count_that_the_bytes_cannot_hold_is_refused_before_anything_is_built(count):
    data, read = memoryview(count.to_bytes(4) + bytes(MAX_ELEMENTS)), decoder(Table, CLASSIC)
    tracemalloc.start()
    try:
        with pytest.raises(MalformedMessage):
            read(data, 0)
        # Each element would take eight bytes or more. Other threads count here too.
        assert tracemalloc.get_traced_memory()[1] < MAX_ELEMENTS
    finally:
        tracemalloc.stop()


def test_the_elements_of_all_arrays_count_against_one_bound():
    def table(*lengths):
        return len(lengths).to_bytes(4) + b"".join(n.to_bytes(4) + bytes(n) for n in lengths)

    half = MAX_ELEMENTS // 2 - 1
    assert len(decode(Table, CLASSIC, table(half, half)).rows[1].cells) == half
    with pytest.raises(MalformedMessage, match=f"past {MAX_ELEMENTS}"):
        decode(Table, CLASSIC, table(half, half + 1))


@pytest.mark.parametrize(("cls", "start"), [(Text, b"\1"), (Tagged, b"\0")])
def test_tagged_fields_count_against_the_bound(cls, start):
    count = MAX_ELEMENTS + 1
    with pytest.raises(MalformedMessage, match=f"past {MAX_ELEMENTS}"):
        decode(cls, FLEXIBLE, start + write_varint(count) + b"\x09\0" * count)


@pytest.mark.parametrize("version", [CLASSIC, FLEXIBLE])
def test_a_string_is_limited_by_its_bytes_in_every_version(version):
    longest = Text("x" * MAX_STRING_BYTES)
    assert decode(Text, version, encode(longest, version)) == longest
    with pytest.raises(UnencodableMessage, match=r"Text\.text is 32768 bytes long"):
        encode(Text("é" * 16384), version)


def test_a_compact_string_past_the_limit_is_malformed():
    with pytest.raises(MalformedMessage, match="32768"):
        decode(Text, FLEXIBLE, write_varint(32769) + bytes(32769))


def test_a_number_out_of_range_is_unencodable():
    with pytest.raises(UnencodableMessage, match="Tagged v0"):
        encode(Tagged(first=128), CLASSIC)


def test_a_frame_leaves_records_that_are_not_bytes_as_they_are():
    file_range, view = FileRange(300), memoryview(b"ab")
    parts = framer(Batches, FLEXIBLE)(b"head", Batches(file_range, view))
    assert parts == [(310).to_bytes(4) + b"head\xad\2", file_range, b"\3", b"ab", b"\0"]
    assert parts[3] is view
    assert framer(Batches, CLASSIC)(b"", Batches(None, file_range)) == [
        hexadecimal("00000134 ffffffff 0000012c"),
        file_range,
    ]


def test_a_frame_folds_in_bytes_and_empty_records():
    frame = framer(Batches, FLEXIBLE)(b"head", Batches(b"ab", FileRange(0)))
    assert frame == b"\0\0\0\x09head\3ab\1\0"


@pytest.mark.parametrize(
    ("value", "data"), [(0, "00"), (127, "7f"), (128, "8001"), (2**32 - 1, "ffffffff0f")]
)
def test_varints(value, data):
    assert write_varint(value) == hexadecimal(data)
    assert read_varint(memoryview(hexadecimal(data)), 0) == (value, len(data) // 2)


def test_a_traceback_shows_the_generated_line():
    with pytest.raises(AttributeError) as raised:
        encode(Text(None), CLASSIC)
    frame = traceback.extract_tb(raised.tb)[-1]
    assert frame.filename == "<encode Text v0>"
    assert "text" in frame.line and ".encode()" in frame.line


def test_a_version_that_is_not_declared_is_refused():
    with pytest.raises(ValueError, match="Text has versions 0 to 1, not 2"):
        decoder(Text, 2)


def test_a_declaration_without_a_wire_format_is_refused():
    class Bare(Example):
        number: int = 0

    class NullNumber(Example):
        number: Int32 | None = None

    class Required(Example):
        number: Annotated[Int32, Since(1)]

    for cls, complaint in (Bare, "no wire format"), (NullNumber, "null"), (Required, "a default"):
        with pytest.raises(TypeError, match=complaint):
            decoder(cls, CLASSIC)
