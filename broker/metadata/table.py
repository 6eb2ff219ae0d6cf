"""Typed rows on top of the store: the key is "table/row" and the value is JSON."""

from typing import Generic, TypeVar

from msgspec import json

V = TypeVar("V")


class Table(Generic[V]):
    def __init__(self, name: str, row_type: type[V]) -> None:
        self.name = name
        self.decode = json.Decoder(row_type).decode

    def put(self, row: str, value: V) -> dict[str, bytes | None]:
        return {f"{self.name}/{row}": json.encode(value)}

    def delete(self, row: str) -> dict[str, bytes | None]:
        return {f"{self.name}/{row}": None}
