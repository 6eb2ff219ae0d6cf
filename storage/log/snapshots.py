"""The `.snapshot` format: the producers' state as of an offset.

Kafka stores only each producer's last batch, and so takes a retry of an earlier one for a gap in
the sequence after a restart. We store an entry for each remembered batch, oldest first. Kafka
reads such a file too, since a later entry for a producer replaces an earlier one.
"""

import struct
from collections.abc import Callable
from itertools import chain, islice

from protocol.records.batch import NO_SEQUENCE, crc32c
from storage.log.producers import (
    REMEMBERED_BATCHES,
    SEQUENCE_MASK,
    Producer,
    Producers,
    RecentBatch,
)

_VERSION = 1
_PREFIX = struct.Struct(">hI")  # version, CRC of the rest
_COUNT = struct.Struct(">i")
# producer id, epoch, last sequence, last offset, offset delta, timestamp, coordinator epoch,
# first offset of the open transaction
_ENTRY = struct.Struct(">qhiqiqiq")
_NO_BATCH = RecentBatch(NO_SEQUENCE, -1, 0, -1)


def format_snapshot(producers: Producers) -> bytes:
    return capture_snapshot(producers)()


def capture_snapshot(producers: Producers) -> Callable[[], bytes]:
    """Copies the state, which is quick. The result formats it, on any thread."""
    # In columns, since an object for each producer would set off the garbage collector.
    ids, states = list(producers.by_id), producers.by_id.values()
    epochs = [each.epoch for each in states]
    timestamps = [each.last_timestamp for each in states]
    coordinator_epochs = [each.coordinator_epoch for each in states]
    counts = [len(each.batches) for each in states]
    batches = list(chain.from_iterable(each.batches for each in states))
    open_transactions = producers.open_transactions.copy()

    def format_() -> bytes:
        entries, remaining = bytearray(), iter(batches)
        rows = zip(ids, epochs, timestamps, coordinator_epochs, counts, strict=True)
        for producer_id, epoch, last_timestamp, coordinator_epoch, count in rows:
            own = list(islice(remaining, count)) or [_NO_BATCH]
            for batch in own:
                entries += _ENTRY.pack(
                    producer_id,
                    epoch,
                    batch.last_sequence,
                    batch.last_offset,
                    batch.offset_delta,
                    last_timestamp if batch is own[-1] else batch.timestamp,
                    coordinator_epoch,
                    open_transactions.get(producer_id, -1),
                )
        body = _COUNT.pack(len(entries) // _ENTRY.size) + entries
        return _PREFIX.pack(_VERSION, crc32c(body)) + body

    return format_


def parse_snapshot(content: bytes) -> Producers | None:
    """None if the file is damaged."""
    body = content[_PREFIX.size :]
    entries = body[_COUNT.size :]
    if (
        len(body) < _COUNT.size
        or _PREFIX.unpack_from(content) != (_VERSION, crc32c(body))
        or _COUNT.unpack_from(body)[0] * _ENTRY.size != len(entries)
    ):
        return None
    producers = Producers()
    first_offsets = {}
    for entry in _ENTRY.iter_unpack(entries):
        producer_id, epoch, sequence, offset, delta, timestamp, coordinator_epoch, first = entry
        producer = producers.by_id.setdefault(producer_id, Producer(epoch))
        producer.last_timestamp, producer.coordinator_epoch = timestamp, coordinator_epoch
        if offset >= 0:
            producer.last_sequence = sequence
            if sequence != NO_SEQUENCE:
                sequence = (sequence - delta) & SEQUENCE_MASK
            producer.batches.append(RecentBatch(sequence, offset - delta, delta, timestamp))
            del producer.batches[:-REMEMBERED_BATCHES]
        if first >= 0:
            first_offsets[producer_id] = first
    producers.open_transactions = dict(sorted(first_offsets.items(), key=lambda item: item[1]))
    return producers
