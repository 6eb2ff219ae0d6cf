import io
import json

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.registry.formats.schema import Invalid, parse, problems_reading


def avro(document, **references):
    return parse("AVRO", json.dumps(document), references)


def record(*fields, name="R", **more):
    return {"type": "record", "name": name, "fields": list(fields), **more}


def field(name, kind, **more):
    return {"name": name, "type": kind, **more}


def enum(*symbols, **more):
    return {"type": "enum", "name": "E", "symbols": list(symbols), **more}


def decimal(precision, scale):
    return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}


def timestamp(unit):
    return {"type": "long", "logicalType": f"timestamp-{unit}"}


LIST = record(field("next", ["null", "R"]), field("n", "int"))


@pytest.mark.parametrize(
    ("reader", "writer", "problem"),
    [
        ("long", "int", None),
        ("int", "long", "at /, long cannot be read as int"),
        (["null", "string"], "string", None),
        ("string", ["null", "string"], "null cannot be read as string"),
        (record(field("a", "int", default=1)), record(), None),
        (
            record(field("a", "int")),
            record(),
            "at /a, the field is not written, and has no default",
        ),
        (record(field("a", "int", default="x")), record(), "its default does not fit"),
        (record(field("b", "int", aliases=["a"])), record(field("a", "int")), None),
        (record(name="n.New", aliases=["Old"]), record(name="n.Old"), None),
        (record(name="New"), record(name="Old"), "record Old cannot be read as record New"),
        (enum("A"), enum("A", "B"), "the symbol B is lacking"),
        (enum("A", default="A"), enum("A", "B"), None),
        (timestamp("micros"), timestamp("millis"), "timestamp-millis would be misread"),
        (timestamp("micros"), "long", None),
        (decimal(9, 2), decimal(5, 2), None),
        (decimal(9, 3), decimal(9, 2), "another scale"),
        (record(field("next", ["null", "R"]), field("n", "long")), LIST, None),
        (LIST, record(field("next", ["null", "R"]), field("n", "long")), "at /n, long"),
    ],
)
def test_rules(reader, writer, problem):
    found = problems_reading(avro(reader), avro(writer))
    assert [problem in each for each in found] == [True] if problem else not found


def test_layout_does_not_count():
    loose = {"fields": [{"type": {"type": "int"}, "name": "a"}], "name": "n.R", "type": "record"}
    expected = '{"type":"record","name":"R","namespace":"n","fields":[{"name":"a","type":"int"}]}'
    assert avro(loose).text(False) == expected
    one, other = avro(record(x=1, y=2)), avro(record(y=2, x=1))
    assert one.identity != other.identity and one.normal_identity == other.normal_identity


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "5",
        '"Nope"',
        '["int","int"]',
        '{"type":"record"}',
        '{"type":"record","name":"R","fields":[5]}',
        '{"type":"record","name":"R","fields":[],"aliases":5}',
        '{"type":{"type":5}}',
        "[" * 100_000,
        '{"type":"array","items":' * 120 + '"int"' + "}" * 120,
    ],
    ids=lambda text: text[:30],
)
def test_what_is_no_schema_is_refused(text):
    with pytest.raises(Invalid):
        parse("AVRO", text, {})


def test_references_may_share_a_type():
    base = avro(enum("A"))
    left, right = (avro(record(field("e", "E"), name=name), E=base) for name in ("L", "M"))
    top = avro(["L", "M"], L=left, M=right)
    assert top.decode(b"\x02\x00") == {"e": "A"}


def test_logical_types_are_text():
    kinds = {
        "day": {"type": "int", "logicalType": "date"},
        "at": ["null", {"type": "long", "logicalType": "timestamp-micros"}],
        "time": {"type": "int", "logicalType": "time-millis"},
        "price": decimal(9, 2),
        "raw": "bytes",
        "ratio": "double",
    }
    schema = avro(record(*(field(*each) for each in kinds.items()), field("n", "int", default=7)))
    value = {
        "day": "2024-02-29",
        "at": "2024-02-29T10:00:00.000123+00:00",
        "time": "10:30:00",
        "price": "-1.28",
        "ratio": "-Infinity",
        "raw": "\x00\xff",
    }
    assert schema.decode(schema.encode(value)) == value | {"n": 7}
    with pytest.raises(Invalid, match=r"at /price, .* is not a valid decimal"):
        schema.encode(value | {"price": "1.001"})


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        ({"type": "array", "items": "null"}, b"\xfe\xff\xff\xff\xff\xff\xff\x7f"),
        (LIST, b"\x02" * 100_000),
        ("string", b"\xfe\xff\xff\xff\x7f"),
        ("int", b"\x00\x00"),
    ],
    ids=["endless", "deep", "long", "left over"],
)
def test_a_bad_value_is_refused(schema, payload):
    with pytest.raises(Invalid):
        avro(schema).decode(payload)


VALUES = {
    "null": st.none(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "double": st.floats(-9, 9),
    "string": st.text("aé", max_size=2),
}


@st.composite
def schemas(draw, path="R", depth=2):
    kind = draw(st.sampled_from([*VALUES, "enum", *["record", "record", "array", "union"] * depth]))
    inner = schemas(f"{path}x", depth - 1)
    if kind == "enum":
        symbols = draw(st.lists(st.sampled_from("ABC"), min_size=1, unique=True))
        return enum(*symbols, **draw(st.sampled_from([{}, {"default": symbols[0]}]))) | {
            "name": path
        }
    if kind == "array":
        return {"type": "array", "items": draw(inner)}
    if kind == "union":
        branch = draw(inner)
        return branch if branch == "null" or isinstance(branch, list) else ["null", branch]
    if kind != "record":
        return kind
    names = draw(st.lists(st.sampled_from("ab"), unique=True))
    fields = [field(name, draw(schemas(path + name, depth - 1))) for name in names]
    for each in fields:
        if draw(st.booleans()) and not isinstance(each["type"], list):
            each["default"] = draw(values(each["type"]))
    return record(*fields, name=path)


def values(schema):
    if isinstance(schema, str):
        return VALUES[schema]
    if isinstance(schema, list):
        return st.one_of(*map(values, schema))
    if schema["type"] == "enum":
        return st.sampled_from(schema["symbols"])
    if schema["type"] == "array":
        return st.lists(values(schema["items"]), max_size=2)
    return st.fixed_dictionaries({each["name"]: values(each["type"]) for each in schema["fields"]})


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(schemas(), min_size=4, max_size=4), st.data())
def test_another_library_reads_whatever_is_called_compatible(documents, data):
    parsed = [avro(each) for each in documents]
    for writer, written in zip(parsed, documents, strict=True):
        value = data.draw(values(written))
        payload = writer.encode(value)
        assert writer.decode(payload) == value
        assert fastavro.schemaless_reader(io.BytesIO(payload), written) == value
        for reader, read in zip(parsed, documents, strict=True):
            if not problems_reading(reader, writer):
                result = fastavro.schemaless_reader(io.BytesIO(payload), written, read)
                assert fastavro.validate(result, read)
