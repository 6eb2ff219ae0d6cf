"""One partition's log. The event loop owns it, and no method here waits for the disk to sync."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

from protocol.errors import ErrorCode, KafkaError
from storage.clock import Timeline
from storage.config import LogConfig
from storage.fs.files import Bytes, FileRange
from storage.fs.folder import File, Folder
from storage.log.epochs import LeaderEpochs
from storage.log.flush import FULL_FLUSH_BYTES, Durability, Flush
from storage.log.losses import Loss
from storage.log.manifest import Listing, Manifest
from storage.log.notes import Note
from storage.log.producers import Producers
from storage.log.rolling import Roll, RollReason, RollRule
from storage.log.summary import Consumed, LogSummary, summarize_segment
from storage.segment.reading import aborted_between, read_batches, read_range
from storage.segment.seek import slot_of
from storage.segment.segment import (
    SNAPSHOT,
    AbortedTransaction,
    Job,
    Segment,
    file_name,
)


def log_id(topic_id: bytes, partition: int) -> bytes:
    """What the journal knows a log by. Unlike its name, no later topic has it."""
    return topic_id + partition.to_bytes(4)


def split_log_id(id_: bytes) -> tuple[bytes, int]:
    return id_[:-4], int.from_bytes(id_[-4:])


class Log:
    """Get one from `LogDirectory.create_log` or `open_log`, and write to it with `append`."""

    def __init__(
        self,
        folder: Folder,
        config: LogConfig,
        timeline: Timeline,
        segments: list[Segment],
        producers: Producers,
        epochs: LeaderEpochs,
        durability: Durability,
    ) -> None:
        self.folder = folder
        self.config = config
        self.timeline = timeline
        self.segments = segments  # oldest first, never empty; the last one is active
        self.producers = producers
        self.epochs = epochs
        self.durability = durability
        self.start_offset = segments[0].base_offset
        self.end_offset = segments[-1].next_offset
        self.high_watermark = self.start_offset  # the owner moves it
        self.cleaner_offset: int | None = None  # the first dirty offset; the cleaner moves it
        self.deleted = False
        self.notes: list[Note] = []  # from recovery
        self.losses: tuple[Loss, ...] = ()
        self.manifest = Manifest(folder, Listing())
        self.roll_rule = RollRule(config, timeline)
        self.rolls: list[Roll] = []  # for the owner to take. Each calls for a flush
        # By a producer's id. If not, it may be counting on from a deleted log of the same name.
        self.knows_all_writes: Callable[[int], bool] = lambda producer_id: True
        # Its directory sets these two, for the journal.
        self.id = b""
        self.on_write: Callable[[Log, list[Bytes], int], None] = lambda log, batches, size: None

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def local_size(self) -> int:
        return sum(segment.size for segment in self.segments if not segment.is_tiered)

    @property
    def has_tiered(self) -> bool:
        """Whether a read may have to wait for the bucket."""
        return any(segment.is_tiered for segment in self.segments)

    @property
    def local_start_offset(self) -> int:
        """From where all is on the disk."""
        ends = (later.base_offset for each, later in pairwise(self.segments) if each.is_tiered)
        return max([self.start_offset, *ends])

    @property
    def recovery_point(self) -> int:
        return self.durability.recovery_point

    @property
    def damaged_segments(self) -> list[Segment]:
        """Those in which a read has met damage."""
        damaged = (each for each in self.segments if each.checks.damaged_at is not None)
        return [each for each in damaged if not each.checks.withdrawn]  # being cut or replaced

    @property
    def last_stable_offset(self) -> int:
        stable = self.producers.stable_offset(self.high_watermark)
        return stable if stable > self.start_offset else self.start_offset

    def configure(self, config: LogConfig) -> None:
        self.config = config
        self.roll_rule.configure(config)
        if not config.compact:
            self.cleaner_offset = None

    def roll(self, reason: RollReason = RollReason.REQUESTED) -> bool:
        """Starts a new segment, unless the active one is empty."""
        if is_due := self.segments[-1].size > 0:
            self.start_segment(self.end_offset, [], reason)
        return is_due

    def start_segment(self, base_offset: int, batches: list[Bytes], reason: RollReason) -> None:
        """Writes its first batches too, if there are any. After an OSError nothing has changed."""
        closed, segment = self.segments[-1], Segment(self.folder, base_offset)
        segment.may_have_empty_batches = False
        segment.create_files()
        try:
            if batches:
                segment.write(batches)
        except OSError:
            with suppress(OSError):
                segment.unlink()
            raise
        closed.index_max_timestamp()
        closed.try_write_indexes()
        self.segments.append(segment)
        self.roll_rule = RollRule(self.config, self.timeline)
        self.durability.note_roll(self.producers, base_offset)
        self.rolls.append(Roll(reason, closed.base_offset, closed.size, base_offset))

    def read(
        self,
        offset: int,
        max_bytes: int,
        bound: int,
        at_least_one: bool = True,
        *,
        verbatim: bool = False,
        checks: list[Job] | None = None,
    ) -> FileRange | None:
        """Whole batches from the one that holds `offset`, all below `bound`. None if none fit.

        Unless `verbatim`, batches that compaction has emptied are left out at the start.
        The loop passes `checks`, for what a thread has to do before the batches can be read.
        """
        if not self.start_offset <= offset <= self.end_offset:
            raise KafkaError(
                ErrorCode.OFFSET_OUT_OF_RANGE,
                f"Offset {offset} is not between {self.start_offset} and {self.end_offset}",
            )
        if offset >= bound or (max_bytes <= 0 and not at_least_one):
            return None
        max_bytes = max(max_bytes, 0)
        return read_range(self.segments, offset, max_bytes, bound, at_least_one, verbatim, checks)

    def aborted_transactions(self, first_offset: int, next_offset: int) -> list[AbortedTransaction]:
        """Those that overlap a range of offsets, such as a `FileRange`'s."""
        return aborted_between(self.segments, first_offset, next_offset)

    def snapshot(self, offset: int = 0) -> list[Segment]:
        """The segments from the one that holds `offset`, as they are now, for a thread to read."""
        return [segment.snapshot() for segment in self.segments[slot_of(self.segments, offset) :]]

    def batches(self, offset: int, bound: int | None = None) -> Iterator[memoryview]:
        """The batches that are there now. Call this on the loop, and iterate on any thread."""
        offset = max(offset, self.start_offset)
        return read_batches(
            self.snapshot(offset), offset, self.end_offset if bound is None else bound
        )

    def summary(self) -> LogSummary:
        ends = [*(segment.base_offset for segment in self.segments[1:]), self.end_offset]
        return LogSummary(
            consumed=Consumed() if self.config.retention_groups else None,  # until somebody asks
            segments=tuple(
                summarize_segment(segment, end, self.timeline)
                for segment, end in zip(self.segments, ends, strict=True)
            ),
            start_offset=self.start_offset,
            high_watermark=self.high_watermark,
            last_stable_offset=self.last_stable_offset,
            recovery_point=self.recovery_point,
            cleaner_offset=self.cleaner_offset,
        )

    def end_of_epoch(self, leader_epoch: int) -> tuple[int, int]:
        """The newest epoch up to this one, and its end offset. (-1, -1) for an unknown one."""
        return self.epochs.end_of(leader_epoch, self.end_offset)

    def expire_producers(self, expiration_ms: int) -> int:
        return self.producers.expire(self.timeline, expiration_ms)

    def raise_start_offset(self, offset: int) -> bool:
        """False if it was that high already. Durable after the directory's next checkpoint."""
        if not 0 <= offset <= self.high_watermark:
            message = f"Offset {offset} is not between 0 and {self.high_watermark}"
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        if offset <= self.start_offset:
            return False
        self.start_offset = offset
        self.epochs.drop_before(offset)
        return True

    def retire(self, segment: Segment, keep_snapshot: bool = False) -> list[File]:
        """Renames the files of a segment that has left `segments` to `*.deleted`. Thread-safe."""
        files = segment.files()
        for file in files:
            file.mark_deleted()
            file.close()
        snapshot = File(self.folder, file_name(segment.base_offset, SNAPSHOT))
        if not keep_snapshot and snapshot.exists():
            with suppress(FileNotFoundError):  # a flush has just thinned it out
                snapshot.mark_deleted()
                files.append(snapshot)
        return files

    @property
    def wants_flush(self) -> bool:
        """Whether a flush would do anything."""
        return self.durability.rolled or self.recovery_point < self.end_offset

    def prepare_flush(self, closing: bool = False) -> Flush | None:
        """None if there is nothing to do. A `closing` flush lets the next start read nothing."""
        state, active = self.durability, self.segments[-1]
        if closing:
            active.index_max_timestamp()
        owes_indexes = closing and (
            state.indexed_point < self.end_offset
            or state.snapshot_offset < self.end_offset
            or bool(state.unsaved_snapshots or active.time_index.pending)
        )
        if not (self.wants_flush or owes_indexes):
            return None
        long_stretch = active.size - state.snapshot_position >= FULL_FLUSH_BYTES
        if closing or long_stretch:
            state.take_snapshot(self.producers, self.end_offset, active.size)
        full = closing or long_stretch or state.fresh or state.rolled
        flush = Flush(self.folder, self.segments, state, self.epochs, self.manifest, full)
        state.rolled = False
        return flush

    def rest(self) -> None:
        """Frees the buffers that appends and reads have left. Call it now and then."""
        self.segments[-1].try_write_indexes()
        for segment in self.segments:
            segment.known_positions.clear()
            segment.cold_range = range(0)
