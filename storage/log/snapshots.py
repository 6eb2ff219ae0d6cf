"""The `.snapshot` format: the producers' state as of an offset.

Kafka stores only each producer's last batch, and so takes a retry of an earlier one for a gap in
the sequence after a restart. We store an entry for each remembered batch, oldest first. Kafka
reads such a file too, since a later entry for a producer replaces an earlier one.
"""

import struct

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
    entries = []
    for producer_id, producer in producers.by_id.items():
        batches = producer.batches or [_NO_BATCH]
        entries += [
            _ENTRY.pack(
                producer_id,
                producer.epoch,
                batch.last_sequence,
                batch.last_offset,
                batch.offset_delta,
                producer.last_timestamp if batch is batches[-1] else batch.timestamp,
                producer.coordinator_epoch,
                producers.open_transactions.get(producer_id, -1),
            )
            for batch in batches
        ]
    body = _COUNT.pack(len(entries)) + b"".join(entries)
    return _PREFIX.pack(_VERSION, crc32c(body)) + body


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
