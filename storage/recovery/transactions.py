"""Ends the transactions whose markers were in a range of offsets that is lost.

Readers, replicas and the cleaner all go by markers, so new ones are put into the gap.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from protocol.records.batch import BatchHeader
from protocol.records.kernel import stamp
from protocol.records.markers import Marker, build_marker, read_marker
from storage.log.losses import Loss
from storage.log.producers import Producers
from storage.recovery.loading import sound_batches
from storage.segment.seek import slot_of
from storage.segment.segment import AbortedTransaction, Segment


class Evidence(NamedTuple):
    """What the log knew of its transactions before the loss."""

    aborts: Sequence[AbortedTransaction]
    all_aborts_from: int  # a transaction that began here or later, and has no abort, was committed
    still_open: dict[int, int]  # at some point after the range: first offsets by producer id
    next_loss: int  # where the next lost range begins, which may have held markers too


def batches_from(
    segments: Sequence[Segment], offset: int
) -> Iterator[tuple[BatchHeader, memoryview, int]]:
    for segment in segments[slot_of(segments, offset) :]:
        for header, chunk, at in () if segment.is_tiered else sound_batches(segment.file, 0):
            if header.base_offset >= offset:
                yield header, chunk, at


def replace_markers(
    loss: Loss, before: Producers, segments: Sequence[Segment], evidence: Evidence, epoch: int
) -> tuple[Loss, bytes]:
    """`before` is the state at the gap. Returns the loss as examined, and the gap's batches."""
    following = _next_outcomes(
        segments, loss.end_offset, evidence.next_loss, before.open_transactions
    )
    commits: dict[int, bool] = {}  # by producer id; those whose marker was surely here come first
    guessed, aborted, undecided = [], [], []
    for producer_id, first_offset in before.open_transactions.items():
        aborts = [abort for abort in evidence.aborts if abort.producer_id == producer_id]
        ends = [a.marker_offset for a in aborts if a.first_offset <= first_offset < a.marker_offset]
        if ends:
            if ends[0] < loss.end_offset:
                commits[producer_id] = False
        elif evidence.still_open.get(producer_id, loss.end_offset) <= first_offset:
            continue
        elif any(first_offset < abort.first_offset < loss.first_offset for abort in aborts):
            guessed.append(producer_id)  # an earlier gap had no room for a marker between the two
        elif first_offset >= evidence.all_aborts_from:
            if not following.get(producer_id):
                commits[producer_id] = True
        elif producer_id not in following:
            undecided.append((producer_id, first_offset))
        elif following[producer_id] is False:
            aborted.append(producer_id)
        else:
            guessed.append(producer_id)
    commits |= dict.fromkeys(guessed, False)
    markers = bytearray()
    for offset, producer_id in zip(
        range(loss.first_offset, loss.end_offset), commits, strict=False
    ):
        producer = before.by_id[producer_id]
        marker = Marker(commits[producer_id], max(producer.coordinator_epoch, 0))
        batch = build_marker(producer_id, producer.epoch, marker, producer.last_timestamp)
        stamp(batch, offset, epoch)
        markers += batch
        if producer_id in guessed:
            aborted.append(producer_id)
    examined = replace(loss, aborted=tuple(aborted), undecided=tuple(undecided), examined=True)
    return examined, bytes(markers)


def _next_outcomes(
    segments: Sequence[Segment], offset: int, next_loss: int, producer_ids: Iterable[int]
) -> dict[int, bool | None]:
    """Whether each producer's next marker commits. None if its next batches do not tell."""
    waiting, outcomes = set(producer_ids), dict[int, bool | None]()
    for header, chunk, at in batches_from(segments, offset):
        if header.producer_id in waiting:
            outcomes[header.producer_id] = None
            if header.is_control and (marker := read_marker(chunk[at : at + header.size])):
                if header.base_offset < next_loss:
                    outcomes[header.producer_id] = marker.committed
                waiting.remove(header.producer_id)
        if not waiting:
            break
    return outcomes
