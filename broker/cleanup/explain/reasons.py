"""Puts what retention and compaction plan for one partition into words, on any thread."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from broker.cleanup.expiry import BUDGET
from broker.cleanup.explain.explanation import Limit, Location, Reason, Setting
from broker.cleanup.explain.limits import Room, room_in_partition
from broker.cleanup.explain.wording import moment_text, size_text, span_text
from broker.cleanup.group_positions import NoPosition
from storage.cleanup.cleaner.plan import Barrier, Trigger, plan_cleaning
from storage.cleanup.explain.forecast import END_OF_TIME_MS, forecast_round
from storage.cleanup.explain.records import youngest_in_batch
from storage.cleanup.retention import Expiry, Hold, Verdict, plan_retention
from storage.config import LogConfig
from storage.log.summary import LogSummary, SegmentSummary
from storage.segment.segment import Segment

POLICY, RATIO = "cleanup.policy", "min.cleanable.dirty.ratio"
MIN_LAG, MAX_LAG = "min.compaction.lag.ms", "max.compaction.lag.ms"
TOMBSTONE_RETENTION = "delete.retention.ms"
GROUPS, CONSUMED = "cordwood.retention.groups", "cordwood.retention.consumed.ms"
CLOCK_SKEW_MS = 1000  # a record is not called "ahead" for less


class Situation(Struct, frozen=True, kw_only=True):
    """One partition, all as of one turn of the loop."""

    now_ms: int
    log: LogSummary
    segments: Sequence[Segment]  # snapshots
    locations: Mapping[int, Location]  # by base offset
    config: LogConfig
    settings: Mapping[str, Setting]
    horizons: Mapping[int, int]
    roll_age_ms: int  # the active segment's, less its jitter
    transactions: Mapping[int, str]  # the names of those that are open, by producer id
    open_transactions: Mapping[int, int]  # their first offsets
    groups: Mapping[str, int | NoPosition]  # those that retention follows
    obstacle: Reason | None  # why the cleaner will not come at all
    budget_room: Room
    cleaning_below: int | None  # if a round is under way, how far it may get


class Reasons:
    def __init__(self, situation: Situation) -> None:
        self._at = situation
        self._config, self._now_ms = config, now_ms = situation.config, situation.now_ms
        self.retention_plan = plan_retention(situation.log, config, now_ms)
        self.plan = plan_cleaning(situation.log, config, now_ms, situation.horizons)
        self._rooms = {
            "retention.bytes": room_in_partition(situation.log, config),
            BUDGET: situation.budget_room,
        }
        self.next_round = None
        if not situation.obstacle:
            self.next_round = forecast_round(situation.log, config, now_ms, situation.horizons)

    def is_expired(self, verdict: Verdict) -> bool:
        over_budget = self._at.budget_room.get(verdict.segment.base_offset, 1) <= 0
        return over_budget or isinstance(verdict.reason, Expiry)

    def limits(self, verdict: Verdict) -> list[Limit]:
        limits = [
            Limit(self._at.settings[key], room)
            for key, rooms in self._rooms.items()
            if (room := rooms.get(verdict.segment.base_offset, 0)) > 0
        ]
        return [] if self.is_expired(verdict) else sorted(limits, key=lambda at: at.room_bytes)

    def holders(self, verdict: Verdict) -> list[str]:
        if verdict.reason != Hold.GROUP:
            return []
        end_offset = min(verdict.segment.end_offset, self._at.log.high_watermark)
        return [
            group
            for group, position in self._at.groups.items()
            if isinstance(position, NoPosition) or position < end_offset
        ]

    def retention(self, verdict: Verdict) -> Reason:
        """Names each rule that applies. Time comes first, unless more is written."""
        if self.is_expired(verdict) and not isinstance(verdict.reason, Expiry):
            budget = size_text(int(self._at.settings[BUDGET].value))
            text = f"expired: this broker's logs hold more than {budget}, and the oldest go"
            return self.citing(BUDGET, "over-budget", text, self._now_ms)
        reason, limits = self._by_retention(verdict), self.limits(verdict)
        if not limits:
            return reason
        rules = ", or else ".join(map(_limit_text, limits))
        if verdict.reason == Hold.NO_TIME_LIMIT:
            return Reason("within-size", f"of any age, it goes {rules}", limits[0].setting)
        return replace(reason, text=f"{reason.text}; it goes sooner {rules}")

    def _by_retention(self, verdict: Verdict) -> Reason:
        config, now_ms = self._config, self._now_ms
        match verdict.reason:
            case Expiry.START_OFFSET:
                text = f"expired: wholly below the log start offset, {self._at.log.start_offset}"
                return Reason("below-start", text, due_ms=now_ms)
            case Expiry.SIZE:
                text = f"expired: the later segments hold {size_text(config.retention_bytes)}"
                return self.citing("retention.bytes", "too-large", f"{text} or more", now_ms)
            case Expiry.TIME:
                text = f"expired: older than {span_text(config.retention_ms)}"
                return self.citing("retention.ms", "too-old", text, now_ms)
            case Expiry.CONSUMED | Hold.JUST_CONSUMED:
                return self._consumed(verdict.due_ms)
            case Hold.GROUP:
                return self._held_by_groups(verdict)
            case Hold.POLICY:
                return self.citing(POLICY, "policy", "kept: the policy does not include delete")
            case Hold.EMPTY:
                return Reason("empty", "the active segment is empty")
            case Hold.HIGH_WATERMARK:
                return self._high_watermark()
            case Hold.NO_TIME_LIMIT if config.retention_bytes < 0:
                text = "kept for ever: there is no limit on age or size"
                return self.citing("retention.ms", "no-limit", text)
            case Hold.NO_TIME_LIMIT:
                text = f"kept until the later segments hold {size_text(config.retention_bytes)}"
                return self.citing("retention.bytes", "within-size", text)
        return self._too_young(verdict)

    def _consumed(self, due_ms: int | None) -> Reason:
        if due_ms is None:
            span = span_text(self._config.retention_consumed_ms)
            text = f"expired: every group passed it {span} or more ago"
            return self.citing(CONSUMED, "consumed", text, self._now_ms)
        text = f"every group has passed it; it expires at {self._moment(due_ms)}"
        reason = self.citing(CONSUMED, "just-consumed", text, due_ms)
        return replace(reason, certain=not self.is_cleaned_before(due_ms))

    def _held_by_groups(self, verdict: Verdict) -> Reason:
        assert verdict.otherwise
        if not (holders := self.holders(verdict)):
            return self._high_watermark()
        texts = (f"group {each}, {_position_text(self._at.groups[each])}" for each in holders)
        text = f"held by {', and by '.join(texts)}"
        if isinstance(verdict.otherwise.reason, Expiry):
            text += f"; {verdict.otherwise.reason} would have taken it"
        return self.citing(GROUPS, "group", text)

    def _too_young(self, verdict: Verdict) -> Reason:
        youngest, due_ms = verdict.youngest, verdict.due_ms
        assert youngest and due_ms is not None
        if ahead := self._dated_ahead(youngest):
            code, text = "future-record", ahead
        elif verdict.reason == Hold.BEHIND:
            code, text = "behind", f"held by the younger segment {youngest.base_offset} before it"
        else:
            age = span_text(max(self._now_ms - youngest.largest_time_ms, 0))
            code, text = "too-young", f"its youngest record is {age} old"
        text += f"; it expires at {self._moment(due_ms)}"
        # Cleaning merges segments, and can remove their youngest records.
        if cleaned_first := self.is_cleaned_before(due_ms):
            text += ", unless compaction changes it first"
        if verdict.segment.end_offset > self._at.log.high_watermark:
            return self.citing("retention.ms", code, f"{text}, if it is committed by then")
        return replace(self.citing("retention.ms", code, text, due_ms), certain=not cleaned_first)

    def _dated_ahead(self, segment: SegmentSummary) -> str | None:
        ahead_ms = segment.largest_time_ms - self._now_ms
        if ahead_ms <= CLOCK_SKEW_MS:
            return None
        offset = youngest_in_batch(self._at.segments, segment.largest_time_offset)
        return f"held by a record dated {span_text(ahead_ms)} ahead, at offset {offset}"

    def roll(self) -> Reason:
        config, active = self._config, self._at.log.segments[-1]
        by_lag = config.compact and config.max_compaction_lag_ms < config.segment_ms
        text = f"still the active segment: it rolls at {size_text(config.segment_bytes)}, or "
        lag_ends_ms = active.first_time_ms + config.max_compaction_lag_ms + 1
        if active.first_time_ms <= 0:
            text += f"on the first write {span_text(self._at.roll_age_ms)} after it was begun"
        elif by_lag and config.cleanup_on_time:
            text += f"at {self._moment(lag_ends_ms)}"
            reason = self.citing(MAX_LAG, "active", text, max(lag_ends_ms, self._now_ms))
            ages_out = (
                config.delete and 0 <= config.retention_ms < lag_ends_ms - active.largest_time_ms
            )
            return replace(reason, certain=not (ages_out or self.retention_plan.takes_active))
        else:
            moment = self._moment(active.first_time_ms + self._at.roll_age_ms)
            text += f"on the first write after {moment}"
        return self.citing(MAX_LAG if by_lag else "segment.ms", "active", text)

    def compaction(self, segment: SegmentSummary) -> Reason:
        active = segment is self._at.log.segments[-1]
        if segment.base_offset < (self._at.cleaning_below or 0) and not self._at.obstacle:
            return Reason("cleaning", "a round is cleaning it now", certain=False)
        if not active and segment.end_offset <= self.plan.first_dirty:
            return Reason("clean", "clean: it is gone through again with each round")
        if self._at.obstacle:
            return self._at.obstacle
        due_ms = self._round_over(segment.base_offset)
        if due_ms == self._now_ms:
            return self._due()
        if active:
            reason = self.roll()
        elif segment.base_offset >= self.plan.first_uncleanable:
            reason = self._barrier(segment)
        elif self.plan.trigger:
            reason = Reason("expires-first", "retention removes what there is to clean")
        else:
            text = f"dirty ratio {self._ratio()} is not above {self._threshold()}"
            reason = self.citing(RATIO, "dirty-ratio", text)
        return self._cleaned_at(reason, due_ms)

    def _cleaned_at(self, reason: Reason, due_ms: int | None) -> Reason:
        if due_ms is None:
            return replace(reason, due_ms=None)
        config = self._config
        # A log start that rises inside a segment shifts the dirty ratio.
        certain = not (config.cleanup_on_time and config.delete and config.retention_ms >= 0)
        text = f"{reason.text}; it is cleaned at {self._moment(due_ms)}"
        return replace(reason, text=text, due_ms=due_ms, certain=certain)

    def _due(self) -> Reason:
        assert self.next_round and self.next_round.trigger
        trigger, ratio = self.next_round.trigger, self.next_round.dirty_ratio
        why = {
            Trigger.RATIO: f"dirty ratio {ratio:.2f} is above {self._threshold()}",
            Trigger.MAX_LAG: "a record has waited longer than the maximum lag",
            Trigger.TOMBSTONES: "a tombstone has had its time",
        }[trigger]
        return self.citing(trigger.value, "due", f"due for cleaning: {why}", self._now_ms)

    def _barrier(self, segment: SegmentSummary) -> Reason:
        log, plan = self._at.log, self.plan
        if plan.barrier == Barrier.HIGH_WATERMARK:
            return self._high_watermark()
        if plan.barrier == Barrier.TRANSACTION:
            firsts = self._at.open_transactions
            if not firsts:
                return self._high_watermark()  # its marker is not yet committed
            return self.transaction(min(firsts, key=firsts.__getitem__))
        young = log.segments[len(plan.segments)]
        until = self._moment(young.largest_time_ms + self._config.min_compaction_lag_ms)
        if ahead := self._dated_ahead(young):
            return self.citing(MIN_LAG, "future-record", f"{ahead}, until {until}")
        subject = "it" if young is segment else f"segment {young.base_offset} before it"
        return self.citing(MIN_LAG, "min-lag", f"{subject} is too young to clean until {until}")

    def tombstones(self, segment: SegmentSummary) -> Reason | None:
        horizon_ms = self._at.horizons.get(segment.base_offset)
        return None if horizon_ms is None else self.tombstone(horizon_ms, segment.base_offset)

    def tombstone(self, horizon_ms: int, offset: int) -> Reason:
        moment, due_ms = self._moment(horizon_ms), self._round_over(offset)
        on_time = self._config.cleanup_on_time and not self._at.obstacle
        if on_time and offset < self.plan.first_uncleanable:
            due_ms, text = max(horizon_ms, self._now_ms), f"a tombstone goes at {moment}"
        elif due_ms is not None and due_ms >= horizon_ms:
            text = f"a tombstone may go from {moment}, and a round is due at {self._moment(due_ms)}"
        else:
            due_ms = None
            text = f"a tombstone goes in the first round after {moment}, which takes new writes"
        return self.citing(TOMBSTONE_RETENTION, "tombstone", text, due_ms)

    def is_cleaned_before(self, ms: int) -> bool:
        """Nothing is foreseen past a round, since nobody knows how much it will remove."""
        under_way = self._at.cleaning_below is not None
        return under_way or (self.next_round is not None and self.next_round.now_ms < ms)

    def _round_over(self, offset: int) -> int | None:
        """When the next round is due, if it reaches `offset`."""
        plan = self.next_round
        if plan and plan.segments[0].base_offset <= offset < plan.first_uncleanable:
            return plan.now_ms
        return None

    def transaction(self, producer_id: int) -> Reason:
        name, offset = self._at.transactions[producer_id], self._at.open_transactions[producer_id]
        return Reason("transaction", f"held by open transaction {name}, from offset {offset}")

    def _high_watermark(self) -> Reason:
        offset = self._at.log.high_watermark
        text = f"held by the high watermark: records from offset {offset} are not yet committed"
        return Reason("high-watermark", text)

    def citing(self, key: str, code: str, text: str, due_ms: int | None = None) -> Reason:
        setting = self._at.settings[key]
        due_ms = None if due_ms is None or due_ms > END_OF_TIME_MS else due_ms
        return Reason(code, f"{text} ({key}, {setting.origin})", setting, due_ms)

    def _ratio(self) -> str:
        return f"{self.plan.dirty_ratio:.2f}"

    def _threshold(self) -> str:
        return f"{self._config.min_cleanable_dirty_ratio:g}"

    def _moment(self, ms: int) -> str:
        return moment_text(ms, self._now_ms)


def _position_text(position: int | NoPosition) -> str:
    if position is NoPosition.UNKNOWN:
        return "whose coordinator does not answer"
    if position is NoPosition.UNCOMMITTED:
        return "which has committed nothing here"
    return f"which is at offset {position}"


def _limit_text(limit: Limit) -> str:
    key, origin = limit.setting.key, limit.setting.origin
    grows = "this broker's logs grow" if key == BUDGET else "the later segments grow"
    return f"once {grows} by {size_text(limit.room_bytes)} ({key}, {origin})"
