"""Retention: which whole segments go, and their going.

loop    plan = plan_retention(log.summary(), log.config, now_ms)
loop    if plan.takes_active: log.roll(); flush, and plan again
loop    job = Retirement(log, len(plan.expired))
thread  removal = job.run()
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeVar

from msgspec import Struct

from protocol.records.record import read_records
from storage.clock import Timeline
from storage.config import LogConfig
from storage.fs.folder import Removal
from storage.log.log import Log
from storage.log.summary import LogSummary, SegmentSummary, largest_time_of
from storage.segment.checking import check
from storage.segment.seek import position_of
from storage.segment.segment import Segment

K = TypeVar("K")


class Expiry(StrEnum):
    """Why a segment goes. The rules are tried in this order."""

    START_OFFSET = "log start offset"
    SIZE = "retention.bytes"
    TIME = "retention.ms"
    CONSUMED = "cordwood.retention.consumed.ms"


class Hold(StrEnum):
    """Why it stays."""

    POLICY = "policy"  # cleanup.policy lacks "delete"
    NO_TIME_LIMIT = "no time limit"  # and the size limit, if there is one, does not reach it
    EMPTY = "empty"  # the active segment, with nothing in it
    HIGH_WATERMARK = "high watermark"  # it holds records that are not committed
    YOUNG = "young"
    BEHIND = "behind"  # an earlier segment outlasts it
    GROUP = "group"  # one that retention follows has yet to finish it
    JUST_CONSUMED = "just consumed"  # cordwood.retention.consumed.ms will be the first to take it


class Verdict(Struct, frozen=True):
    segment: SegmentSummary
    reason: Expiry | Hold
    due_ms: int | None = None  # when time alone will end the hold
    youngest: SegmentSummary | None = None  # the segment whose record decides `due_ms`
    otherwise: "Verdict | None" = None  # but for the group that holds it


class RetentionPlan(Struct, frozen=True):
    verdicts: tuple[Verdict, ...]  # one for each segment, oldest first

    @property
    def expired(self) -> list[Verdict]:
        """Always the oldest ones."""
        return [verdict for verdict in self.verdicts if isinstance(verdict.reason, Expiry)]

    @property
    def held_bytes(self) -> int:
        """What only groups keep from going."""
        held = (verdict.otherwise for verdict in self.verdicts if verdict.otherwise)
        return sum(each.segment.size for each in held if isinstance(each.reason, Expiry))

    @property
    def takes_active(self) -> bool:
        return isinstance(self.verdicts[-1].reason, Expiry)


def plan_retention(log: LogSummary, config: LogConfig, now_ms: int) -> RetentionPlan:
    verdicts = []
    bytes_after = log.size
    youngest: SegmentSummary | None = None  # so far, of those that only time can remove
    for segment in log.segments:
        bytes_after -= segment.size
        active = segment is log.segments[-1]
        committed = segment.end_offset <= log.high_watermark
        if not active and segment.end_offset <= log.start_offset:
            verdict = Verdict(segment, Expiry.START_OFFSET)
        elif not config.delete:
            verdict = Verdict(segment, Hold.POLICY)
        elif active and not segment.size:
            verdict = Verdict(segment, Hold.EMPTY)
        elif 0 <= config.retention_bytes <= bytes_after:
            verdict = Verdict(segment, Expiry.SIZE if committed else Hold.HIGH_WATERMARK)
        elif config.retention_ms < 0:
            verdict = Verdict(segment, Hold.NO_TIME_LIMIT)
        else:
            if youngest is None or segment.largest_time_ms >= youngest.largest_time_ms:
                youngest = segment
            due_ms = youngest.largest_time_ms + config.retention_ms + 1
            if due_ms <= now_ms:
                verdict = Verdict(segment, Expiry.TIME if committed else Hold.HIGH_WATERMARK)
            else:
                reason = Hold.YOUNG if youngest is segment else Hold.BEHIND
                verdict = Verdict(segment, reason, due_ms, youngest)
        if log.consumed and verdict.reason not in (Expiry.START_OFFSET, Hold.POLICY, Hold.EMPTY):
            verdict = _following_groups(verdict, log, config, now_ms)
        verdicts.append(verdict)
    return RetentionPlan(tuple(verdicts))


def _following_groups(verdict: Verdict, log: LogSummary, config: LogConfig, now_ms: int) -> Verdict:
    segment = verdict.segment
    if log.is_unfinished(segment):
        return Verdict(segment, Hold.GROUP, otherwise=verdict)
    passed_ms = log.consumed.passed_ms.get(segment.end_offset) if log.consumed else None
    if passed_ms is None or config.retention_consumed_ms < 0 or isinstance(verdict.reason, Expiry):
        return verdict
    due_ms = passed_ms + config.retention_consumed_ms
    if due_ms <= now_ms:
        return Verdict(segment, Expiry.CONSUMED)
    if verdict.due_ms is None or due_ms < verdict.due_ms:
        return Verdict(segment, Hold.JUST_CONSUMED, due_ms)
    return verdict


def may_expire(log: Log, now_ms: int) -> bool:
    """A cheap look at the oldest segment. If this is false, the plan would take nothing."""
    config, oldest = log.config, log.segments[0]
    if len(log.segments) == 1:
        if not oldest.size:
            return False
    elif log.segments[1].base_offset <= log.start_offset:
        return True
    return config.delete and (
        bool(config.retention_groups)
        or (config.retention_bytes >= 0 and config.retention_bytes <= log.size - oldest.size)
        or 0 <= config.retention_ms < now_ms - largest_time_of(oldest, log.timeline)[0]
    )


def budgeted_size(log: Log, config: LogConfig | None = None) -> int:
    """Nothing is deleted to make up for a tiered log, which can move to the bucket instead."""
    return 0 if (config or log.config).tiered else log.local_size


def gives_way(log: Log, config: LogConfig) -> bool:
    """Whether the disk budget may delete from it."""
    return config.delete and not (config.tiered or log.has_tiered)


def plan_budget(logs: Mapping[K, LogSummary], excess_bytes: int) -> dict[K, int]:
    """Where each log should start in order to free `excess_bytes`, if that much can be freed."""
    starts = {}
    for key, segment in budget_order(logs):
        if excess_bytes <= 0:
            break
        excess_bytes -= segment.size
        starts[key] = segment.end_offset
    return starts


def budget_order(logs: Mapping[K, LogSummary]) -> Iterator[tuple[K, SegmentSummary]]:
    """The oldest closed segments go first. An active one goes only when those are not enough."""
    queues = [
        [(key, each, each is log.segments[-1]) for each in log.segments if _can_go(each, log)]
        for key, log in logs.items()
    ]
    for key, segment, _ in heapq.merge(*queues, key=lambda at: (at[2], at[1].largest_time_ms)):
        yield key, segment


def _can_go(segment: SegmentSummary, log: LogSummary) -> bool:
    is_committed = segment.base_offset < segment.end_offset <= log.high_watermark
    return is_committed and not log.is_unfinished(segment)


class Retirement:
    """A job: takes the oldest `count` closed segments out of the log, then renames their files.

    The log should be synced up to the first segment that stays, whose snapshot is from then on
    the only record of the earlier producers.
    """

    def __init__(self, log: Log, count: int) -> None:
        log.raise_start_offset(log.segments[count].base_offset)
        self._log = log
        self.segments = log.segments[:count]
        del log.segments[:count]

    def run(self) -> Removal:
        """On a thread. If it raises, the log must be opened afresh."""
        self._log.manifest.withdraw(self.segments)
        files = [file for segment in self.segments for file in self._log.retire(segment)]
        return Removal(files, self._log.config.file_delete_delay_ms)


class Frontier(NamedTuple):
    """Where the expired records at the head of a log end."""

    start_offset: int  # what the log start offset should be
    time_ms: int | None  # of the first record that stays; None if there is none

    def holds(self, start_offset: int, oldest_ms: int) -> bool:
        """Whether a new search would find the same."""
        young = self.time_ms is not None and self.time_ms >= oldest_ms
        return young and start_offset == self.start_offset


def find_frontier(
    segments: Sequence[Segment], timeline: Timeline, start: int, bound: int, oldest_ms: int
) -> Frontier:
    """Finds the first record of [start, bound) dated `oldest_ms` or later. Call on a thread."""
    passed_any = False
    for segment in segments:
        first, end = position_of(segment, start), position_of(segment, bound)
        for position, header in segment.headers(first, end):
            check(segment, position, position + header.size)
            moved_ms = timeline.time_of(0, header.base_offset)
            if 0 <= header.max_timestamp < oldest_ms - moved_ms:
                passed_any |= header.record_count > 0
                continue
            for record in read_records(segment.file.open().read(position, header.size)):
                if record.offset < start:
                    continue
                time_ms = record.timestamp + moved_ms
                if record.timestamp < 0:  # it is as old as its segment
                    time_ms = largest_time_of(segment, timeline)[0]
                if time_ms >= oldest_ms:
                    return Frontier(record.offset if passed_any else start, time_ms)
                passed_any = True
    return Frontier(bound if passed_any else start, None)
