"""Turns keys and values into JSON text, by the schema ids that they start with."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct

from broker.registry.errors import RegistryError
from broker.registry.formats.schema import Invalid, Schema, dump_json
from broker.registry.framing import PREFIX_BYTES, schema_id_of
from broker.registry.store import Store
from broker.runtime.errors import StartupError


class Decoded(Struct, omit_defaults=True):
    schema_id: int
    format: str
    json: str | None = None  # as text, since JavaScript would round a long
    error: str | None = None


class Decoder:
    def __init__(self, schemas: dict[int, tuple[str, Schema | str]]) -> None:
        self._schemas = schemas  # each with its format, and as itself or as why it is unusable

    @classmethod
    async def for_data(cls, data: Iterable[bytes | None], store: Store) -> Self:
        """Parses the schemas that it will need for these."""
        ids = {schema_id_of(each) for each in data if each} - {None, 0}
        state = await store.recent() if ids else store.state
        schemas: dict[int, tuple[str, Schema | str]] = {}
        for version in (v for each in ids for v in state.with_id(each or 0)[:1]):
            try:
                schemas[version.id] = version.format, await store.parser.parsed(version, state)
            except (RegistryError, StartupError) as error:
                schemas[version.id] = version.format, str(error)
        return cls(schemas)

    def decode(self, data: bytes | None) -> Decoded | None:
        """On a thread. None for data that does not start with the id of a schema."""
        if not (data and (schema_id := schema_id_of(data)) and schema_id in self._schemas):
            return None
        format_, schema = self._schemas[schema_id]
        if isinstance(schema, str):
            return Decoded(schema_id, format_, error=schema)
        try:
            return Decoded(schema_id, format_, dump_json(schema.decode(data[PREFIX_BYTES:])))
        except Invalid as error:
            return Decoded(schema_id, format_, error=f"It does not fit its schema: {error}")
