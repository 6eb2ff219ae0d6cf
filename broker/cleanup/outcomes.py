"""What cleanup has done, and how far it has come. Every Struct here is ready for JSON."""

from collections.abc import Callable

from msgspec import Struct

from broker.metadata.cleanup_pause import Pause
from broker.replicas.partition import Partition
from storage.cleanup.cleaner.rewrite import Rewrite

# Told, on the loop, how many of the partitions' bytes have been dealt with, and their total.
Progress = Callable[[int, int], None]


class Tally:
    """Turns the work on several partitions into one figure that never falls."""

    def __init__(self, partitions: list[Partition], progress: Progress | None) -> None:
        self._sizes = {partition: partition.log.size for partition in partitions}
        self._total, self._finished, self._told = sum(self._sizes.values()), 0, 0
        self._progress = progress

    def note(self, partition: Partition, job: Rewrite) -> None:
        share = min(job.bytes_read / max(job.bytes_to_read, 1), 1) * job.coverage
        self._tell(self._finished + int(share * self._sizes[partition]))

    def finish(self, partition: Partition) -> None:
        self._finished += self._sizes[partition]
        self._tell(self._finished)

    def _tell(self, done: int) -> None:
        self._told = max(self._told, done)
        if self._progress:
            try:
                self._progress(self._told, self._total)
            except Exception:  # an onlooker who has left must not stop the work
                self._progress = None


class Outcome(Struct, kw_only=True):
    """Of one partition."""

    partition: int
    segments: int = 0  # closed, deleted or rewritten, as the action may be
    freed_bytes: int = 0  # below 0 if stamping tombstones added more than was removed
    records_removed: int = 0  # by compacting or erasing; whole segments go uncounted
    start_offset: int = 0  # afterwards
    size: int = 0  # afterwards
    note: str | None = None  # what was left alone, and why


class Report(Struct, frozen=True, kw_only=True):
    topic: str
    action: str  # "roll", "expire", "compact" or "erase"
    freed_bytes: int
    records_removed: int
    partitions: list[Outcome]
    waiting_for: list[int] = []  # other brokers that have yet to erase their replicas
    in_bucket: bool = False  # the key has yet to leave the bucket
    in_histories: list[str] = []  # other histories in the bucket, which may hold it


class Statistics(Struct, frozen=True, kw_only=True):
    paused: Pause | None
    reclaimed_bytes: dict[str, int]  # since the start: "retention", "budget", "compaction", "erase"
    deleted_bytes: int  # in `*.deleted` files that still wait
    held_bytes: dict[str, int]  # by partition name: what only groups kept from the last check
    unread_records: dict[str, dict[str, int]]  # deleted since the start, by topic and group
    rounds: int
    last_round_ms: int | None  # when a round last ended, in real time
    last_check_ms: int | None  # when the cleaner last looked for work, in real time
    dirty_ratios: dict[str, float]  # by partition name, at that look; those at 0 are left out
    uncleanable: dict[str, str]  # the cause, by partition name
