"""Removing every record of one key, and nothing else."""

import os
from array import array
from collections.abc import Iterator, Sequence
from hashlib import md5

from msgspec import Struct

from protocol.records.filter_rules import FilterRules
from protocol.records.kernel import OffsetMap
from storage.cleanup.cleaner.chunks import compressed_spots, filter_piece, split
from storage.cleanup.cleaner.pace import Pace
from storage.cleanup.cleaner.rewrite import Rewrite
from storage.log.log import Log
from storage.recovery.quarantine import QUARANTINE
from storage.segment.segment import Segment


class Fingerprint(Struct, frozen=True):
    """Recognises a key without holding its bytes, so it may be stored."""

    salt: bytes
    digest: bytes

    @classmethod
    def of(cls, key: bytes) -> "Fingerprint":
        salt = os.urandom(16)
        return cls(salt, md5(salt + key, usedforsecurity=False).digest())

    def superseded_at(self, offset: int) -> OffsetMap:
        """A map by which the kernel drops the key's records below `offset`, and no others."""
        latest = OffsetMap(64, 1, self.salt)
        latest.put_digest(self.digest, offset)
        return latest


class Erasure(Rewrite):
    """Erases below `end_offset`, which must not lie inside the active segment: roll first.

    It goes from the oldest segment on, so an interruption never uncovers an older value.
    """

    def __init__(self, log: Log, key: Fingerprint, end_offset: int, pace: Pace) -> None:
        super().__init__(log, pace)
        self.needs_synced = self._segments.pop().base_offset
        if end_offset > self.needs_synced:
            raise ValueError("the log must be rolled before a key is erased")
        self._segments = [s for s in self._segments if s.base_offset < end_offset]
        self.bytes_to_read = sum(segment.size for segment in self._segments)
        self._latest = key.superseded_at(end_offset)
        producers = log.producers.by_id.values()
        anchors = {batch.last_offset for producer in producers for batch in producer.batches}
        self._rules = FilterRules(anchors=array("q", sorted({self.needs_synced - 1, *anchors})))

    def finish(self) -> None:
        """What was clean is still clean."""

    def _prepare(self) -> list[Sequence[Segment]]:
        return [[segment] for segment in self._segments]

    def _filter_segment(self, segment: Segment) -> Iterator[tuple[memoryview, bytes]]:
        self._aborts += segment.aborted_from(segment.base_offset)
        for chunk in self._read(segment, 0, segment.size):
            pieces = split(chunk, compressed_spots(chunk))
            filtered = [filter_piece(*each, self._latest, self._rules) for each in pieces]
            self.records_removed += sum(removed for _, removed in filtered)
            yield chunk, b"".join(left for left, _ in filtered)


def remove_copies(log: Log) -> int:
    """The last step, after the `*.deleted` files: removes what was quarantined from the log.

    Those files go whole, because nobody can tell which records damaged bytes hold. Returns how
    many there were. Blocks.
    """
    log.folder.sync()
    quarantine = log.folder.parent().child(QUARANTINE)
    folder = quarantine.child(os.path.basename(log.folder.path))
    if not os.path.isdir(folder.path):
        return 0
    count = len(folder.names())
    folder.erase()
    quarantine.sync()
    return count
