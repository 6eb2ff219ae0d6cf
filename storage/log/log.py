"""One partition's log. The event loop owns it, and no method here waits for the disk to sync."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import (
    CONTROL,
    LOG_APPEND_TIME,
    NO_TIMESTAMP,
    PREFIX_SIZE,
    BatchHeader,
)
from protocol.records.kernel import stamp
from protocol.records.markers import read_marker
from storage.clock import Timeline
from storage.config import LogConfig
from storage.fs.files import Bytes, FileRange
from storage.fs.folder import File, Folder
from storage.log.epochs import LeaderEpochs
from storage.log.flush import FULL_FLUSH_BYTES, Durability, Flush
from storage.log.notes import Note
from storage.log.producers import Producers
from storage.log.replicated import check_replicated
from storage.log.rolling import Roll, RollReason, RollRule
from storage.log.summary import LogSummary, summarize_segment
from storage.log.validation import Admitted
from storage.segment.reading import aborted_between, read_batches, read_range
from storage.segment.seek import remember, slot_of
from storage.segment.segment import (
    MAX_RELATIVE_OFFSET,
    SNAPSHOT,
    AbortedTransaction,
    Segment,
    file_name,
)


class Appended(Struct, gc=False):
    base_offset: int
    next_offset: int  # the high watermark must reach this before the batch counts as committed
    log_append_time: int  # NO_TIMESTAMP unless the broker stamped the batch
    duplicate: bool  # nothing was written, and the offsets are the original's
    roll: Roll | None  # if there was one, the log wants a flush


class Fresh(Struct, gc=False):
    """A copy of the batch just appended, which spares those who waited for it a read."""

    batch: bytes
    first_offset: int
    next_offset: int


class Log:
    """Get one from `LogDirectory.create_log` or `open_log`."""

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
        self.roll_rule = RollRule(config, timeline)

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def recovery_point(self) -> int:
        return self.durability.recovery_point

    @property
    def last_stable_offset(self) -> int:
        stable = self.producers.stable_offset(self.high_watermark)
        return stable if stable > self.start_offset else self.start_offset

    def configure(self, config: LogConfig) -> None:
        self.config = config
        self.roll_rule.configure(config)
        if not config.compact:
            self.cleaner_offset = None

    def append(self, admitted: Admitted, leader_epoch: int) -> Appended:
        """Writes one batch. After a KafkaError or an OSError the log is just as it was."""
        batch, header, config = admitted.batch, admitted.header, self.config
        size, offset = len(batch), self.end_offset
        if size > config.segment_bytes:
            message = f"A batch of {size} bytes exceeds segment.bytes, {config.segment_bytes}"
            raise KafkaError(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        attributes, timestamp, marker = header.attributes, header.max_timestamp, None
        if has_producer := header.producer_id >= 0:
            if attributes & CONTROL:
                marker = read_marker(batch)
                self.producers.check_marker(header, marker)
            elif first := self.producers.check(header, admitted.from_client):
                # Kafka reports the original's timestamp here, whatever its type.
                return Appended(
                    first.first_offset, first.last_offset + 1, first.timestamp, True, None
                )
        stamp(batch, offset, leader_epoch)
        last_offset = offset + header.last_offset_delta
        segment, roll = self.segments[-1], None
        if reason := self.roll_rule.reason(segment, size, last_offset, timestamp):
            segment = self._new_segment(offset, batch)
            roll = self._activate(segment, reason)
        else:
            segment.write(batch)

        # The batch is in the file, and nothing below can fail.
        if segment.track(last_offset, timestamp, size, config.index_interval_bytes):
            segment.try_write_indexes()
        self.end_offset = last_offset + 1
        if leader_epoch != self.epochs.latest:
            self.epochs.assign(leader_epoch, offset)
        if has_producer:
            if aborted := self.producers.record(header, offset, marker):
                segment.add_aborted(aborted)
                segment.try_write_indexes()
            if marker:
                self.producers.stable_offset(self.high_watermark)  # forgets settled transactions
        append_time = timestamp if attributes & LOG_APPEND_TIME else NO_TIMESTAMP
        return Appended(offset, last_offset + 1, append_time, False, roll)

    def append_together(self, run: list[Admitted], leader_epoch: int) -> list[Appended]:
        """Does in one write what an `append` of each of a client's batches would do.

        Writes nothing if one of them might be refused, be a duplicate, or need a new segment.
        """
        batches: list[Bytes] = []
        headers, offset, timestamp = [], self.end_offset, NO_TIMESTAMP
        for admitted in run:
            batches.append(batch := admitted.batch)
            headers.append(header := admitted.header)
            stamp(batch, offset, leader_epoch)
            offset += header.record_count
            if header.max_timestamp > timestamp:
                timestamp = header.max_timestamp
        size, segment = sum(map(len, batches)), self.segments[-1]
        if not (
            leader_epoch == self.epochs.latest
            and self.roll_rule.has_room(segment, len(run), size, offset - 1, timestamp)
            and self.producers.accepts_all(headers)
        ):
            return []
        segment.write(batches)

        # The batches are in the file, and nothing below can fail.
        appended, offset, interval = [], self.end_offset, self.config.index_interval_bytes
        for header in headers:
            next_offset, timestamp = offset + header.record_count, header.max_timestamp
            if segment.track(next_offset - 1, timestamp, PREFIX_SIZE + header.length, interval):
                segment.try_write_indexes()
            if header.producer_id >= 0:
                self.producers.record(header, offset, None)
            append_time = timestamp if header.attributes & LOG_APPEND_TIME else NO_TIMESTAMP
            appended.append(Appended(offset, next_offset, append_time, False, None))
            offset = next_offset
        self.end_offset = offset
        return appended

    def append_replicated(self, batches: Bytes) -> list[Roll]:
        """Writes a leader's batches as they are, less any fragment at the end.

        After a KafkaError the log is just as it was. After an OSError it has some of the batches.
        """
        view = memoryview(batches)
        waiting = deque(check_replicated(view, self.end_offset))
        rolls = []
        while waiting:
            start, header = waiting[0]
            segment, base_offset = self.segments[-1], self.end_offset
            reason = self._roll_reason(header.size, header)
            if header.last_offset - base_offset > MAX_RELATIVE_OFFSET:  # a gap left by compaction
                reason, base_offset = RollReason.OFFSET_RANGE, header.base_offset
            run, end = [waiting.popleft()], start + header.size
            if reason:
                segment = self._new_segment(base_offset, view[start:end])
                rolls.append(self._activate(segment, reason))
            else:
                while waiting and segment.size:
                    header = waiting[0][1]
                    if self._roll_reason(end + header.size - start, header):
                        break
                    run.append(waiting.popleft())
                    end += header.size
                segment.write(view[start:end])
            for position, header in run:
                self._take_in(segment, header, view, position)
        return rolls

    def _roll_reason(self, size: int, header: BatchHeader) -> RollReason | None:
        segment = self.segments[-1]
        return self.roll_rule.reason(segment, size, header.last_offset, header.max_timestamp)

    def _take_in(self, segment: Segment, header: BatchHeader, data: memoryview, at: int) -> None:
        interval = self.config.index_interval_bytes
        if segment.track(header.last_offset, header.max_timestamp, header.size, interval):
            segment.try_write_indexes()
        self.end_offset = segment.next_offset
        segment.may_have_empty_batches |= not header.record_count
        self.epochs.assign(header.leader_epoch, header.base_offset)
        if aborted := self.producers.replay(header, data, at):
            segment.add_aborted(aborted)
            segment.try_write_indexes()
        if header.attributes & CONTROL:
            self.producers.stable_offset(self.high_watermark)  # forgets settled transactions

    def roll(self, reason: RollReason = RollReason.REQUESTED) -> Roll | None:
        """Starts a new segment, unless the active one is empty. The log then wants a flush."""
        if not self.segments[-1].size:
            return None
        return self._activate(self._new_segment(self.end_offset, b""), reason)

    def _new_segment(self, base_offset: int, first_batch: Bytes) -> Segment:
        segment = Segment(self.folder, base_offset)
        segment.may_have_empty_batches = False
        segment.create_files()
        try:
            if first_batch:
                segment.write(first_batch)
        except OSError:
            with suppress(OSError):
                segment.unlink()
            raise
        return segment

    def _activate(self, segment: Segment, reason: RollReason) -> Roll:
        closed = self.segments[-1]
        closed.index_max_timestamp()
        closed.try_write_indexes()
        self.segments.append(segment)
        self.roll_rule = RollRule(self.config, self.timeline)
        self.durability.note_roll(self.producers, segment.base_offset)
        return Roll(reason, closed.base_offset, closed.size, segment.base_offset)

    def read(
        self,
        offset: int,
        max_bytes: int,
        bound: int,
        at_least_one: bool = True,
        *,
        verbatim: bool = False,
    ) -> FileRange | None:
        """Whole batches from the one that holds `offset`, all below `bound`. None if none fit.

        Unless `verbatim`, batches that compaction has emptied are left out at the start.
        """
        if not self.start_offset <= offset <= self.end_offset:
            raise KafkaError(
                ErrorCode.OFFSET_OUT_OF_RANGE,
                f"Offset {offset} is not between {self.start_offset} and {self.end_offset}",
            )
        if offset >= bound or (max_bytes <= 0 and not at_least_one):
            return None
        return read_range(self.segments, offset, max(max_bytes, 0), bound, at_least_one, verbatim)

    def copy_newest(self, admitted: Admitted, appended: Appended) -> Fresh:
        """Call it straight after the `append`, which must not have been a duplicate."""
        segment = self.segments[-1]
        remember(segment, appended.next_offset, segment.size)  # as a read of the batch would
        copy = b"" + admitted.batch  # `bytes()`, less its search for a `__bytes__` method
        return Fresh(copy, appended.base_offset, appended.next_offset)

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

    def assign_epoch(self, leader_epoch: int) -> None:
        self.epochs.assign(leader_epoch, self.end_offset)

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
        snapshot = File(self.folder, file_name(segment.base_offset, SNAPSHOT))
        if not keep_snapshot and snapshot.exists():
            files.append(snapshot)
        for file in files:
            file.mark_deleted()
            file.close()
        return files

    @property
    def wants_flush(self) -> bool:
        """Whether a roll, `flush.messages` or `flush.ms` calls for a flush."""
        state, config = self.durability, self.config
        unsynced = self.end_offset - state.recovery_point
        if state.rolled or unsynced >= config.flush_messages:
            return True
        return unsynced > 0 and self.timeline.clock.real_ms() - state.flushed_ms >= config.flush_ms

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
        if state.recovery_point == self.end_offset and not state.rolled and not owes_indexes:
            return None
        long_stretch = active.size - state.snapshot_position >= FULL_FLUSH_BYTES
        if closing or long_stretch:
            state.take_snapshot(self.producers, self.end_offset, active.size)
        full = closing or long_stretch or state.fresh or state.rolled
        flush = Flush(self.folder, self.segments, state, self.epochs, full)
        state.flushed_ms, state.rolled = self.timeline.clock.real_ms(), False
        return flush

    def rest(self) -> None:
        """Frees the buffers that appends and reads have left. Call it now and then."""
        self.segments[-1].try_write_indexes()
        for segment in self.segments:
            segment.known_positions.clear()
            segment.cold_range = range(0)
