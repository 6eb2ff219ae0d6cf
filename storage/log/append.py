"""The one way into a log, for producers, coordinators, markers and followers alike."""

from collections.abc import Callable, Sequence
from itertools import islice

from msgspec import Struct

from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import CONTROL, LOG_APPEND_TIME, NO_TIMESTAMP, BatchHeader
from protocol.records.kernel import stamp
from protocol.records.markers import read_marker
from storage.fs.files import Bytes
from storage.log.log import Log
from storage.log.producers import SEQUENCE_MASK
from storage.log.rolling import RollReason
from storage.log.validation import FROM_CLIENT, FROM_LEADER, ValidBatch
from storage.segment.seek import remember
from storage.segment.segment import MAX_RELATIVE_OFFSET

MAX_BATCHES_IN_A_WRITE = 1024  # as many as one system call takes


class Appended(Struct, gc=False):
    base_offset: int
    next_offset: int  # the high watermark must reach this before the batch counts as committed
    log_append_time: int  # NO_TIMESTAMP unless the broker stamped the batch
    duplicate: bool  # nothing was written, and the offsets are the original's


def append(
    log: Log,
    batches: list[ValidBatch],
    leader_epoch: int,
    on_failure: Callable[[OSError], KafkaError],
) -> list[Appended | KafkaError]:
    """What became of each batch. They fare as they would one at a time, but share their writes.

    A batch that is refused leaves the log as it was. So does a write that fails, and what
    `on_failure` makes of that goes for all later batches too.
    """
    outcomes: list[Appended | KafkaError] = []
    while len(outcomes) < len(batches):
        try:
            outcomes += _append_some(log, batches, len(outcomes), leader_epoch)
        except OSError as error:
            outcomes += [on_failure(error)] * (len(batches) - len(outcomes))
    return outcomes


def _append_some(
    log: Log, batches: list[ValidBatch], first: int, epoch: int
) -> Sequence[Appended | KafkaError]:
    """Writes from `first` on, until a batch has to be judged with the ones before it in place."""
    segment, offset, size = log.segments[-1], log.end_offset, 0
    taken: list[ValidBatch] = []
    latest: dict[int, BatchHeader] = {}  # among those taken, by producer id
    reason: RollReason | None
    roll_reason, base_offset = None, offset
    for batch in islice(batches, first, first + MAX_BATCHES_IN_A_WRITE):
        data, header = batch.data, batch.header
        if batch.origin is not FROM_LEADER:
            if previous := latest.get(header.producer_id):
                if not _follows(previous, batch):
                    break
            elif refusal := _check(log, batch):
                if taken:
                    break
                return [refusal]
            if header.producer_id >= 0:
                latest[header.producer_id] = header
            header.base_offset, header.leader_epoch = offset, epoch
            stamp(data, offset, epoch)
        last_offset = header.base_offset + header.last_offset_delta
        if last_offset - offset > MAX_RELATIVE_OFFSET:  # a gap that the leader's cleaner has left
            reason, base_offset = RollReason.OFFSET_RANGE, header.base_offset
        else:
            reason = log.roll_rule.reason(
                segment, size + len(data), last_offset, header.max_timestamp, len(taken)
            )
        if reason and taken:
            break
        taken.append(batch)
        offset, size, roll_reason = last_offset + 1, size + len(data), reason
        if reason or not segment.size:  # a segment's first batch sets its age
            break

    pieces: list[Bytes] = [batch.data for batch in taken]
    if roll_reason:
        log.start_segment(base_offset, pieces, roll_reason)
    else:
        segment.write(pieces[0] if len(pieces) == 1 else pieces)
    # The batches are in the file, and nothing below can fail.
    log.on_write(log, pieces, size)
    return _take_in(log, taken)


def _check(log: Log, batch: ValidBatch) -> KafkaError | Appended | None:
    """Why the batch is not to be written: it is refused, or it is a duplicate."""
    header, limit = batch.header, log.config.segment_bytes
    if len(batch.data) > limit:
        message = f"A batch of {len(batch.data)} bytes exceeds segment.bytes, {limit}"
        return KafkaError(ErrorCode.RECORD_LIST_TOO_LARGE, message)
    if header.producer_id < 0:
        return None
    is_new = not log.end_offset and log.knows_all_writes(header.producer_id)
    try:
        if header.attributes & CONTROL:
            log.producers.check_marker(header, read_marker(batch.data))
        elif first := log.producers.check(header, batch.origin is FROM_CLIENT, is_new):
            # Kafka reports the original's timestamp here, whatever its type.
            return Appended(first.first_offset, first.last_offset + 1, first.timestamp, True)
    except KafkaError as error:
        return error
    return None


def _follows(previous: BatchHeader, batch: ValidBatch) -> bool:
    """Whether a producer's batch is sure to pass `_check`, given that its previous one has."""
    header = batch.header
    return (
        header.base_sequence == (previous.base_sequence + previous.record_count) & SEQUENCE_MASK
        and header.producer_epoch == previous.producer_epoch
        and header.attributes == previous.attributes
        and batch.origin is FROM_CLIENT
    )


def _take_in(log: Log, batches: list[ValidBatch]) -> list[Appended]:
    """Makes batches that have been written count: in the indexes, the epochs and the producers."""
    segment, producers, interval = log.segments[-1], log.producers, log.config.index_interval_bytes
    appended = []
    for batch in batches:
        header = batch.header
        offset, timestamp, attributes = header.base_offset, header.max_timestamp, header.attributes
        last_offset = offset + header.last_offset_delta
        if segment.track(last_offset, timestamp, len(batch.data), interval):
            segment.try_write_indexes()
        if header.leader_epoch != log.epochs.latest:
            log.epochs.assign(header.leader_epoch, offset)
        if not header.record_count:
            segment.may_have_empty_batches = True
        if attributes & CONTROL:
            if aborted := producers.replay(header, memoryview(batch.data), 0):
                segment.add_aborted(aborted)
                segment.try_write_indexes()
            producers.stable_offset(log.high_watermark)  # forgets settled transactions
        elif header.producer_id >= 0:
            producers.record(header, offset, None)
        append_time = timestamp if attributes & LOG_APPEND_TIME else NO_TIMESTAMP
        appended.append(Appended(offset, last_offset + 1, append_time, False))
    log.end_offset = segment.next_offset
    remember(segment, log.end_offset, segment.size)  # the high watermark will stop here
    return appended
