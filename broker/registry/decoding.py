"""Turns keys and values into JSON text, by the schema ids that they start with."""

from collections.abc import Iterable

from msgspec import Struct

from broker.registry.errors import RegistryError
from broker.registry.formats.schema import Invalid, Schema, dump_json
from broker.registry.framing import PREFIX_BYTES, schema_id_of
from broker.registry.store import Store
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers
from protocol.records.record import Record


class Decoded(Struct, omit_defaults=True):
    schema_id: int
    format: str
    json: str | None = None  # as text, since JavaScript would round a long
    clipped: bool = False
    error: str | None = None


class Decoder:
    """It serves one request."""

    def __init__(self, store: Store, workers: Workers) -> None:
        self._store, self._workers = store, workers
        self._schemas: dict[int, tuple[str, Schema | str]] = {}  # the format, and it or its fault

    @property
    def has_schemas(self) -> bool:
        """If not, none of the records that it was prepared for can be decoded."""
        return bool(self._schemas)

    async def prepare(self, records: Iterable[Record]) -> None:
        """Parses the schemas that `decode` will need for these, which it reads on a thread."""
        if not (ids := await self._workers.run(lambda: _ids_in(records)) - self._schemas.keys()):
            return
        state = await self._store.recent()
        for version in [each for schema_id in ids for each in state.with_id(schema_id)[:1]]:
            schema: Schema | str
            try:
                schema = await self._store.parser.parsed(version, state)
            except (RegistryError, StartupError) as error:
                schema = str(error)
            self._schemas[version.id] = version.format, schema

    def decode(self, data: bytes | None, clip: int | None = None) -> Decoded | None:
        """On a thread. None for data that does not start with the id of a schema."""
        if not (data and (schema_id := schema_id_of(data)) and schema_id in self._schemas):
            return None
        format_, schema = self._schemas[schema_id]
        if isinstance(schema, str):
            return Decoded(schema_id, format_, error=schema)
        try:
            text = dump_json(schema.decode(data[PREFIX_BYTES:]))
        except Invalid as error:
            return Decoded(schema_id, format_, error=f"It does not fit its schema: {error}")
        return Decoded(schema_id, format_, text[:clip], clip is not None and len(text) > clip)

    def text(self, data: bytes | None) -> bytes | None:
        """On a thread. The JSON, or the data itself if it cannot be decoded."""
        decoded = self.decode(data)
        return decoded.json.encode() if decoded and decoded.json else data


def _ids_in(records: Iterable[Record]) -> set[int]:
    ids = {schema_id_of(data) for each in records for data in (each.key, each.value) if data}
    return set(filter(None, ids))
