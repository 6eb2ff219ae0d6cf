"""Our declarations, field by field, against the definitions that ship in Kafka's client jar."""

import json
import re
import zipfile

import pytest
from msgspec import structs

from harness.kafka import kafka_libs
from protocol.codec import Request
from protocol.codec.declare import FIRST_OWN_TAG, Fixed
from protocol.codec.layout import Array, Blob, Layout, layout_of
from tests.protocol.random_messages import MESSAGES

# Kafka's type names, with our shape for each and Kafka's default when none is declared.
PRIMITIVES = {
    "bool": (Fixed("?"), False),
    "int8": (Fixed("b"), 0),
    "int16": (Fixed("h"), 0),
    "uint16": (Fixed("H"), 0),
    "int32": (Fixed("i"), 0),
    "int64": (Fixed("q"), 0),
    "float64": (Fixed("d"), 0.0),
    "uuid": (Fixed("16s"), bytes(16)),
    "string": (Blob.STRING, ""),
    "bytes": (Blob.BYTES, b""),
    "records": (Blob.RECORDS, None),
}

# Kafka no longer serves these, though its definitions still say which fields they had.
DROPPED_VERSIONS = {"Produce": {0, 1, 2}, "DescribeLogDirs": {0}}

# Most clients cannot read null records, so a reply does not get them by default.
OUR_DEFAULTS = {("PartitionData", "records"): b""}

# Kafka gives some structs of a request and of its response one name, which one module cannot.
KAFKAS_NAMES = {
    "Alteration": "EntryData",
    "AlterationResult": "EntryData",
    "QuorumTopic": "TopicData",
    "QuorumPartition": "PartitionData",
    "TopicPartitions": "TopicPartition",  # which is a tuple elsewhere in cordwood
}


@pytest.fixture(scope="module")
def jar():
    (path,) = kafka_libs().glob("kafka-clients-*[0-9].jar")
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.mark.parametrize("name", MESSAGES)
def test_a_declaration_says_what_kafkas_definition_says(jar, name):
    text = jar.read(f"common/message/{name}.json").decode()
    definition = json.loads(re.sub(r"(?m)^\s*//.*$", "", text))
    common = {struct["name"]: struct["fields"] for struct in definition.get("commonStructs", [])}
    cls = MESSAGES[name]

    if issubclass(cls, Request):
        assert definition["apiKey"] == cls.API_KEY
    dropped = {v for v in cls.VERSIONS if not covers(definition["validVersions"], v)}
    assert dropped == DROPPED_VERSIONS.get(re.sub("(Request|Response)$", "", name), set())

    declared, on_the_wire = set(), set()
    for version in cls.VERSIONS:
        assert cls.is_flexible(version) == covers(definition["flexibleVersions"], version)
        for layout in compare(layout_of(cls, version), definition["fields"], version, common):
            declared |= {(layout.cls, field) for field in layout.cls.__struct_fields__}
            on_the_wire |= {(layout.cls, field.name) for field in layout.inline + layout.tagged}
    assert declared == on_the_wire


def compare(layout, definitions, version, common):
    """Checks a struct at one version, and yields its layout and each one inside it."""
    yield layout
    present = [theirs for theirs in definitions if covers(theirs["versions"], version)]
    inline = [theirs for theirs in present if not covers(theirs.get("taggedVersions"), version)]
    tagged = sorted((theirs for theirs in present if theirs not in inline), key=lambda t: t["tag"])
    fields = [each for each in layout.inline + layout.tagged if (each.tag or 0) < FIRST_OWN_TAG]
    assert [(field.name, field.tag) for field in fields] == [
        *((snake_case(theirs["name"]), None) for theirs in inline),
        *((snake_case(theirs["name"]), theirs["tag"]) for theirs in tagged),
    ], (layout.cls, version)

    defaults = structs.asdict(layout.cls())
    for field, theirs in zip(fields, inline + tagged, strict=True):
        where = (layout.cls.__name__, field.name)
        assert field.nullable == covers(theirs.get("nullableVersions"), version), (where, version)
        assert defaults[field.name] == OUR_DEFAULTS.get(where, default_of(theirs, field)), where

        assert isinstance(field.shape, Array) == theirs["type"].startswith("[]"), where
        shape = field.shape.element if isinstance(field.shape, Array) else field.shape
        type_name = theirs["type"].removeprefix("[]")
        if isinstance(shape, Layout):
            assert type_name in (name := shape.cls.__name__, KAFKAS_NAMES.get(name)), where
            yield from compare(shape, theirs.get("fields") or common[type_name], version, common)
        else:
            assert shape == PRIMITIVES[type_name][0], where


def default_of(theirs, field):
    declared, type_name = theirs.get("default"), theirs["type"]
    if declared == "null":
        return None
    if type_name.startswith("[]"):
        return []
    if type_name not in PRIMITIVES:
        return field.shape.cls()
    if declared in (None, ""):
        return PRIMITIVES[type_name][1]
    if type_name == "bool":
        return str(declared).lower() == "true"
    return declared if type_name == "string" else int(str(declared), 0)


def covers(versions, version):
    """Whether a range such as "3+", "0-7", "2" or "none" holds the version."""
    if versions in (None, "none"):
        return False
    if versions.endswith("+"):
        return version >= int(versions[:-1])
    first, _, last = versions.partition("-")
    return int(first) <= version <= int(last or first)


def snake_case(name):
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
