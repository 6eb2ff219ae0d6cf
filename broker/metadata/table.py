"""Typed rows on top of the store: the key is "table/row" and the value is JSON."""

from typing import Generic, TypeVar

from msgspec import json

V = TypeVar("V")


class Table(Generic[V]):
    def __init__(self, name: str, row_type: type[V]) -> None:
        self.name = name
        self.decode = json.Decoder(row_type).decode

    def key(self, row: object) -> str:
        return f"{self.name}/{row}"

    def put(self, row: object, value: V) -> dict[str, bytes | None]:
        return {self.key(row): json.encode(value)}

    def delete(self, row: object) -> dict[str, bytes | None]:
        return {self.key(row): None}
