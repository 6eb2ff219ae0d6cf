"""Refuses records whose schema ids are not of their topic's subjects, where a topic asks for it."""

from collections.abc import Sequence
from functools import partial

from broker.registry.errors import RegistryError
from broker.registry.framing import schema_id_of
from broker.registry.state import State
from broker.registry.store import Store
from broker.replicas.partition import Partition
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.records.record import read_records
from storage.log.validation import RecordsRejected, ValidBatch

PATIENCE_SECONDS = 3.0  # then the producer tries again
LISTED_RECORDS = 1000

# The indexes of the records, by "key" or "value" and by the schema id there, if there is one.
_Uses = dict[tuple[str, int | None], list[int]]


async def check(batch: ValidBatch, partition: Partition, store: Store, workers: Workers) -> None:
    """A null passes. Raises KafkaError."""
    topic, parts = partition.key.topic, partition.log.config.schema_validation
    uses = await workers.run_serially(partial(_uses, batch, parts))
    if not _faults(uses, topic, await store.recent()):
        return
    try:
        faults = _faults(uses, topic, await store.current(PATIENCE_SECONDS))
    except RegistryError as error:
        raise KafkaError(ErrorCode.REQUEST_TIMED_OUT, str(error)) from error
    if faults:
        raise RecordsRejected(ErrorCode.INVALID_RECORD, faults[0][1], faults)


def _uses(batch: ValidBatch, parts: Sequence[str]) -> _Uses:
    uses: _Uses = {}
    for index, record in enumerate(read_records(batch.data)):
        for part in parts:
            if (data := getattr(record, part)) is not None:
                uses.setdefault((part, schema_id_of(data)), []).append(index)
    return uses


def _faults(uses: _Uses, topic: str, state: State) -> list[tuple[int, str]]:
    faults: dict[int, str] = {}
    for (part, schema_id), indexes in uses.items():
        subject = f"{topic}-{part}"
        if schema_id is None:
            fault = f"The {part} does not start with a schema id of {subject}."
        elif any(v.subject == subject and not v.deleted for v in state.with_id(schema_id)):
            continue
        else:
            fault = f"The {part} has the schema id {schema_id}, which is no version of {subject}."
        faults |= dict.fromkeys(indexes[:LISTED_RECORDS], fault)
        if len(faults) >= LISTED_RECORDS:
            break
    return sorted(faults.items())
