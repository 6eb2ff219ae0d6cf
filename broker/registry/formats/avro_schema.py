"""Avro schemas. They are stored as Java's Avro prints them, so its clients find their own text."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from avro.errors import AvroException, AvroWarning
from avro.name import Names
from avro.schema import make_avsc_object

from broker.registry.formats import avro_values
from broker.registry.formats.avro_rules import Resolution
from broker.registry.formats.schema import Invalid, Schema, as_invalid, dump_json, load_json

warnings.simplefilter("ignore", AvroWarning)  # for logical types that it does not know

_NAMED = ("record", "error", "enum", "fixed")
_TYPE_KEYS = ("type", "name", "namespace", "doc", "fields", "symbols", "items", "values", "size")
_FIELD_KEYS = ("name", "type", "doc", "default", "order")


class Parsed(Schema):
    def __init__(self, text: str, references: Mapping[str, Schema]) -> None:
        super().__init__(references)
        document = load_json(text)
        with as_invalid(AvroException, TypeError, AttributeError, ValueError):
            self.document = _canonical(document, "", sort=False)
            self.identity: str = dump_json(self.document)
            self.normal_identity: str = dump_json(_canonical(document, "", sort=True))
            names = Names()
            used = {each.identity: each for _, each in self.all_references()}
            for each in (*used.values(), self):
                if not isinstance(each, Parsed):
                    raise Invalid("it refers to a schema of another format")
                named = isinstance(each.document, str) and names.get_name(each.document)
                self.root: Any = named or make_avsc_object(each.document, names)

    def text(self, normalize: bool) -> str:
        return self.normal_identity if normalize else self.identity

    def problems_reading(self, writer: "Parsed") -> Iterator[str]:
        return iter(Resolution().problems(self.root, writer.root, ""))

    def decode(self, payload: bytes) -> object:
        return avro_values.decode(self.root, payload)

    def encode(self, value: object) -> bytes:
        return avro_values.encode(self.root, value)


def _canonical(node: Any, space: str, sort: bool) -> Any:
    """`space` is the enclosing namespace. `sort` orders the attributes that Avro leaves open."""
    if isinstance(node, list):
        return [_canonical(each, space, sort) for each in node]
    if not isinstance(node, dict):
        prefix, _, name = node.rpartition(".") if isinstance(node, str) else ("", "", node)
        return name if prefix == space else node
    if node.keys() == {"type"} and node["type"] not in (*_NAMED, "array", "map"):
        return _canonical(node["type"], space, sort)
    node = dict(node)
    if node.get("type") in _NAMED and isinstance(node.get("name"), str):
        prefix, _, node["name"] = node["name"].rpartition(".")
        given = node.pop("namespace", None)
        own = prefix or (space if given is None else given)
        if own != space:
            node["namespace"] = space = own
    for key in node.keys() & {"items", "values"}:
        node[key] = _canonical(node[key], space, sort)
    if isinstance(node.get("fields"), list):
        node["fields"] = [_canonical_field(each, space, sort) for each in node["fields"]]
    return _ordered(node, _TYPE_KEYS, sort)


def _canonical_field(field: Any, space: str, sort: bool) -> dict[str, Any]:
    if not (isinstance(field, dict) and "type" in field):
        raise Invalid(f"the field {dump_json(field)[:100]} has no type")
    return _ordered(field | {"type": _canonical(field["type"], space, sort)}, _FIELD_KEYS, sort)


def _ordered(node: dict[str, Any], first: tuple[str, ...], sort: bool) -> dict[str, Any]:
    aliases = node.get("aliases", [])
    if not (isinstance(aliases, list) and all(isinstance(each, str) for each in aliases)):
        raise Invalid("aliases must be a list of names")
    if sort and aliases:
        node["aliases"] = sorted(aliases)
    keys = (*first, *(sorted(node) if sort else node))
    return {key: node[key] for key in keys if key in node}
