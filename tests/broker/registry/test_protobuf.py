import base64
import itertools

import pytest
from google.protobuf import descriptor_pb2, struct_pb2
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.message_factory import GetMessageClass

from broker.registry.formats.schema import Invalid, parse, problems_reading


def proto(text, syntax="proto3", **references):
    return parse("PROTOBUF", f'syntax = "{syntax}"; {text}', references)


def test_rules():
    """Each message is a case, so that protoc runs only twice."""
    cases = [  # the reader's body, the writer's, and the problem
        ("string b = 1; int32 c = 3;", "string a = 1; int32 gone = 2;", None),
        ("int32 a = 1;", "int64 a = 1;", "int64 cannot be read as int32"),
        ("int32 a = 1;", "repeated int32 a = 1;", "only one value would be read"),
        ("oneof o { int32 a = 1; int32 b = 2; }", "int32 a = 1;", None),
        ("oneof o { int32 a = 1; int32 b = 2; }", "int32 a = 1; int32 b = 2;", "keeps only one"),
        ("", "message Inner {}", "Inner is lacking"),
        ("map<string, int64> m = 1;", "map<string, int32> n = 1;", None),
        ("map<string, int32> m = 1;", "map<string, string> m = 1;", "string cannot be read"),
        ("M8 next = 1; optional int32 a = 2;", "M8 next = 1; int32 a = 2;", None),
        ("int32 a = 2;", "int32 a = 1;", "is written as field 1"),
        ("string a = 2; reserved 1;", "int32 a = 1;", None),
        ("int32 a = 1;", "string a = 2; reserved 1;", None),
    ]
    reader, writer = (
        proto("".join(f"message M{i} {{ {case[side]} }}" for i, case in enumerate(cases)))
        for side in (0, 1)
    )
    found = problems_reading(reader, writer)
    for index, (*_, problem) in enumerate(cases):
        own = [each for each in found if f"M{index}." in each]
        assert [problem in each for each in own] == ([True] if problem else []), own


def test_required_fields_and_closed_enums():
    old = proto("enum E { A = 0; } message M { optional E e = 1; }", "proto2")
    new = proto("enum E { A = 0; B = 1; } message M { required E e = 1; }", "proto2")
    assert problems_reading(new, old) == ["field 1 (M.e) is required, and is not always written"]
    assert problems_reading(old, new) == ["field 1 (M.e): the closed enum E lacks the number 1"]


RICH = """
package shop; import "confluent/meta.proto"; import "google/type/date.proto"; import "base.proto";
option java_package = "shop \\"x\\"";
message Order {
  message Line { string sku = 1 [(confluent.field_meta) = {tags: ["PII"]}, json_name = "SKU"]; }
  map<string, Line> lines = 2;
  oneof payment { string card = 4; Base base = 3; }
  optional google.type.Date due_on = 1 [deprecated = true];
  enum State { NEW = 0; DONE = 1; reserved 5 to 9; }
  repeated State states = 5;
  reserved 10, 20 to max; reserved "old";
}
service Shop { rpc Place(stream Order) returns (Order); }
"""


def test_text_and_descriptor_are_the_same_schema():
    references = {"base.proto": proto("message Base { int32 n = 1; }")}
    from_text = proto(RICH, **references)
    from_descriptor = parse("PROTOBUF", from_text.serialized(), references)
    assert from_descriptor.identity == from_text.identity
    printed = from_descriptor.text(False)
    assert "  map<string, .shop.Order.Line> lines = 2;\n" in printed and '"PII"' in printed
    normal = from_text.text(True)
    assert normal.index("lines = 2") < normal.index("states = 5") < normal.index("card = 4")

    value = {"lines": {"a": {"sku": "x"}}, "base": {"n": 1}, "states": ["DONE"]}
    assert from_descriptor.decode(from_text.encode(value)) == value
    assert from_text.decode(b"\x04\x00\x00" + b"\n\x01y") == {"sku": "y"}  # message [0, 0]
    with pytest.raises(Invalid, match="must be a JSON object"):
        from_text.encode([])


def test_a_generated_module_is_stored_as_text():
    encoded = base64.b64encode(struct_pb2.DESCRIPTOR.serialized_pb).decode()
    assert parse("PROTOBUF", encoded, {}).text(False).startswith('syntax = "proto3";\npackage')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("message M { int32 a; }", r"^line 1:13: Expected .* Missing field number"),
        ("AAAA", "Error parsing"),
        ("\0", "line 1"),
    ],
)
def test_what_is_no_schema_is_refused(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse("PROTOBUF", text, {})


def test_an_import_is_never_read_from_a_file(tmp_path, monkeypatch):
    (path := tmp_path / "other.proto").write_text('syntax = "proto3";')
    monkeypatch.chdir(tmp_path)
    names = [path, path.name, f"../..{path}"]
    with pytest.raises(Invalid) as refusal:
        proto("".join(f'import "{name}";' for name in names[1:2]))
    assert 'Import "other.proto" was not found' in str(refusal.value)
    for name in names[::2]:
        with pytest.raises(Invalid):
            proto(f'import "{name}";')


def extremes(kind):
    if kind in ("string", "bytes", "bool"):
        return {"string": ["é"], "bytes": [b"\xff"], "bool": [True]}[kind]
    bits = 64 if kind.endswith("64") else 32
    return [2**bits - 1] if kind[0] in "uf" else [2 ** (bits - 1) - 1, -(2 ** (bits - 1))]


def test_every_pair_of_fields_that_is_called_compatible_keeps_its_values():
    names = "bool string bytes int32 int64 uint32 uint64 sint32 sint64 fixed32 sfixed32 fixed64"
    shapes = {}
    for kind, label in itertools.product(names.split(), ("OPTIONAL", "REPEATED")):
        file = descriptor_pb2.FileDescriptorProto(name="m", syntax="proto3")
        file.message_type.add(name="M").field.add(
            name="f", number=1, type=getattr(Field, f"TYPE_{kind.upper()}"), label=f"LABEL_{label}"
        )
        schema = parse("PROTOBUF", base64.b64encode(file.SerializeToString()).decode(), {})
        shapes[kind, label] = schema, GetMessageClass(schema.file.message_types_by_name["M"])
    compatible = [
        (read, written)
        for read, written in itertools.permutations(shapes, 2)
        if not problems_reading(shapes[read][0], shapes[written][0])
    ]
    assert len(compatible) > 30
    for read, written in compatible:
        for value in extremes(written[0]):
            sent = [value, value] if written[1] == "REPEATED" else [value]
            message = shapes[written][1](f=sent if written[1] == "REPEATED" else value)
            got = shapes[read][1].FromString(message.SerializeToString()).f
            if (written[0], read[0]) == ("string", "bytes"):
                sent = [each.encode() for each in sent]
            assert (list(got) if read[1] == "REPEATED" else [got]) == sent
