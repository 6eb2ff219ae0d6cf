"""JSON Schema, in drafts 4, 6, 7, 2019-09 and 2020-12. A schema that names none is in draft 7."""

from collections.abc import Iterator, Mapping

import msgspec
from jsonschema.exceptions import best_match

from broker.registry.formats import json_graph
from broker.registry.formats.json_rules import Comparison
from broker.registry.formats.schema import (
    Invalid,
    Schema,
    Steps,
    as_invalid,
    dump_json,
    load_json,
)


class Parsed(Schema):
    def __init__(self, text: str, references: Mapping[str, Schema]) -> None:
        super().__init__(references)
        self.document = load_json(text)
        self.identity: str = dump_json(self.document)
        self.normal_identity: str = dump_json(self.document, sort=True)
        documents = {name: getattr(each, "document", True) for name, each in self.all_references()}
        self._graph = json_graph.Graph(self.document, documents)

    def text(self, normalize: bool) -> str:
        return self.normal_identity if normalize else self.identity

    def problems_reading(self, writer: "Parsed") -> Iterator[str]:
        if unfollowed := self._graph.unfollowed or writer._graph.unfollowed:
            raise Invalid(unfollowed)
        if problem := Comparison().problem([writer._graph.root], self._graph.root, ""):
            yield problem

    def decode(self, payload: bytes) -> object:
        with as_invalid(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(payload)

    def encode(self, value: object) -> bytes:
        if self._graph.unfollowed:
            raise Invalid(self._graph.unfollowed)
        with as_invalid():
            if error := best_match(json_graph.Validator(Steps()).errors(self._graph.root, value)):
                raise Invalid(f"at /{'/'.join(map(str, error.path))}, {error.message[:300]}")
        return msgspec.json.encode(value)
