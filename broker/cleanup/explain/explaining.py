"""Answers why a topic's records are still on disk, wording the answer on a thread."""

from collections.abc import Callable, Mapping
from typing import Literal

from msgspec.structs import replace

from broker.cleanup.compaction import Compaction
from broker.cleanup.expiry import BUDGET, PARTITIONS_A_TURN
from broker.cleanup.explain.caveats import during_a_round, while_paused
from broker.cleanup.explain.explanation import (
    DeletedFiles,
    Explanation,
    Location,
    PartitionExplanation,
    Reason,
    SegmentExplanation,
    Setting,
)
from broker.cleanup.explain.key_versions import KeyVersions
from broker.cleanup.explain.limits import Room, disk_use
from broker.cleanup.explain.reasons import Reasons, Situation
from broker.cleanup.followed_groups import FollowedGroups
from broker.cleanup.removals import Removals
from broker.cleanup.rewriter import Rewriter
from broker.metadata.cleanup_pause import pause_in
from broker.metadata.topics import Topic
from broker.replicas.partition import Partition
from broker.services import Services
from storage.cleanup.cleaner.pace import Pace
from storage.cleanup.explain.records import find_key
from storage.cleanup.retention import Verdict
from storage.log.rolling import RollRule
from storage.log.summary import LogSummary
from storage.segment.segment import Segment

MAX_VERSIONS = 1000
TOPIC_KEYS = (
    "cleanup.policy",
    "cordwood.cleanup.on.time",
    "cordwood.retention.consumed.ms",
    "cordwood.retention.groups",
    "delete.retention.ms",
    "file.delete.delay.ms",
    "max.compaction.lag.ms",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "retention.bytes",
    "retention.ms",
    "segment.bytes",
    "segment.ms",
)
TIERING_KEYS = ("local.retention.bytes", "local.retention.ms", "remote.storage.enable")


class Explainer:
    """Answers one question about one topic."""

    def __init__(
        self,
        services: Services,
        compaction: Compaction,
        rewriter: Rewriter,
        removals: Removals,
        followed: FollowedGroups,
        transaction_name: Callable[[int], str | None],
        topic: Topic,
        what_if: Mapping[str, str],
    ) -> None:
        self._clock, self._compaction = services.clock, compaction
        self._rewriter, self._removals = rewriter, removals
        self._followed, self._positions = followed, followed.positions()
        self._transaction_name, self._topic, self._what_if = transaction_name, topic, dict(what_if)
        self._paused = pause_in(services.metadata.image)
        config = services.metadata.image.config
        overrides = config.check_topic(topic.config | self._what_if) if what_if else topic.config
        self._config = config.log_config(overrides)
        self._settings = {
            entry.name: Setting(
                entry.name,
                entry.value or "",
                "supposed" if entry.name in what_if else config.topic_origin(entry.name, overrides),
            )
            for entry in config.describe_topic(overrides)
            if entry.name in TOPIC_KEYS or (self._config.tiered and entry.name in TIERING_KEYS)
        }
        self._all_partitions = services.partitions
        self._budget = config.settings.cordwood_disk_budget_bytes if self._config.delete else -1
        self._budget_rooms: Mapping[Partition, Room] = {}
        if self._budget >= 0:
            self._settings[BUDGET] = Setting(BUDGET, str(self._budget), config.origin(BUDGET))

    async def explain(self, partitions: list[Partition], key: bytes | None) -> Explanation:
        now_ms = self._clock.now_ms()
        await self._positions.learn(self._config.retention_groups)
        if self._budget >= 0:
            supposed, every = (
                dict.fromkeys(partitions, self._config),
                list(self._all_partitions.all()),
            )
            await self._positions.learn(g for p in every for g in p.log.config.retention_groups)
            use = await disk_use(every, supposed, self._summary)
            self._budget_rooms = await self._rewriter.on_thread(
                lambda: use.room(self._budget, partitions)
            )
        explained = []
        for first in range(0, len(partitions), PARTITIONS_A_TURN):
            explained += await self._explain(partitions[first : first + PARTITIONS_A_TURN], key)
        return Explanation(
            topic=self._topic.name,
            now_ms=now_ms,
            paused=self._paused,
            what_if=self._what_if,
            settings=list(self._settings.values()),
            would_free_bytes=sum(p.expired_bytes + (p.compactable_bytes or 0) for p in explained),
            partitions=explained,
        )

    async def _explain(
        self, partitions: list[Partition], key: bytes | None
    ) -> list[PartitionExplanation]:
        """They share their trips to a thread, each of which waits its turn on a busy loop."""
        rounds = dict(self._compaction.cleaning_below)  # one that ends meanwhile outdates horizons
        horizons = await self._compaction.readable_horizons(
            partitions if self._config.compact else []
        )
        rounds |= self._compaction.cleaning_below
        situations = [self._situation(p, horizons.get(p, {}), rounds.get(p)) for p in partitions]
        described = await self._rewriter.on_thread(
            lambda: [_describe(at, key, self._rewriter.pace) for at in situations]
        )
        return [
            await self._complete(partition, at, *description)
            for partition, at, description in zip(partitions, situations, described, strict=True)
        ]

    async def _complete(
        self,
        partition: Partition,
        situation: Situation,
        reasons: Reasons,
        explained: PartitionExplanation,
    ) -> PartitionExplanation:
        deleted = [
            DeletedFiles([file.name for file in list(each.removal.files)], each.size, each.due_ms)
            for each in self._removals.of(partition)
        ]
        compactable = 0 if self._what_if else None
        if self._what_if and reasons.next_round and reasons.next_round.now_ms == situation.now_ms:
            compactable = await self._compaction.rehearse(
                partition, self._config, situation.log.consumed
            )
        failure = self._compaction.failures.get(partition)
        if situation.cleaning_below is not None:
            explained = during_a_round(explained)
        return replace(
            while_paused(explained) if self._paused else explained,
            partition=partition.index,
            online=partition.online,
            uncleanable=failure.cause if failure else None,
            compactable_bytes=compactable,
            deleted=deleted,
        )

    def _summary(self, partition: Partition) -> LogSummary:
        supposed = self._config if self._what_if and partition.topic_id == self._topic.id else None
        return self._followed.summary(partition, self._positions, supposed)

    def _situation(
        self, partition: Partition, horizons: Mapping[int, int], cleaning_below: int | None
    ) -> Situation:
        log = partition.log
        rule = RollRule(self._config, log.timeline) if self._what_if else log.roll_rule
        open_transactions = dict(log.producers.open_transactions)
        return Situation(
            now_ms=self._clock.now_ms(),
            log=self._summary(partition),
            segments=log.snapshot(),
            locations={each.base_offset: self._location(each) for each in log.segments},
            config=self._config,
            settings=self._settings,
            horizons=horizons,
            roll_age_ms=rule.max_age_ms,
            transactions={
                producer_id: self._transaction_name(producer_id) or f"of producer {producer_id}"
                for producer_id in open_transactions
            },
            open_transactions=open_transactions,
            groups=self._positions.in_partition(partition, self._config.retention_groups),
            obstacle=self._obstacle(partition),
            budget_room=self._budget_rooms.get(partition, {}),
            cleaning_below=cleaning_below,
        )

    def _location(self, segment: Segment) -> Location:
        if segment.is_tiered:
            return "bucket"
        bucket = self._all_partitions.bucket
        return "both" if bucket and bucket.has_copy(segment) else "disk"

    def _obstacle(self, partition: Partition) -> Reason | None:
        if not partition.online:
            return Reason("offline", "the partition is offline until the broker restarts")
        if not self._compaction.enabled:
            text = "the cleaner is off (log.cleaner.enable or log.cleaner.threads)"
            return Reason("cleaner-off", text)
        if failure := self._compaction.failures.get(partition):
            return Reason("uncleanable", f"cleaning failed, and is retried: {failure.cause}")
        return None


def _describe(at: Situation, key: bytes | None, pace: Pace) -> tuple[Reasons, PartitionExplanation]:
    reasons, log = Reasons(at), at.log
    versions, count = None, 0
    if key is not None:
        found, count = find_key(at.segments, key, at.open_transactions, MAX_VERSIONS, pace)
        versions = KeyVersions(at, reasons).versions(found)
    segments = [_segment(at, reasons, verdict) for verdict in reasons.retention_plan.verdicts]
    return reasons, PartitionExplanation(
        size=log.size,
        local_size=sum(each.size for each in segments if each.location != "bucket"),
        start_offset=log.start_offset,
        cleaner_offset=reasons.plan.first_dirty if at.config.compact else None,
        last_stable_offset=log.last_stable_offset,
        high_watermark=log.high_watermark,
        end_offset=log.segments[-1].end_offset,
        dirty_ratio=reasons.plan.dirty_ratio if at.config.compact else None,
        expired_bytes=sum(each.size for each in segments if each.expired),
        segments=segments,
        versions=versions,
        versions_left_out=max(count - MAX_VERSIONS, 0),
    )


def _segment(at: Situation, reasons: Reasons, verdict: Verdict) -> SegmentExplanation:
    segment, compact = verdict.segment, at.config.compact
    state: Literal["active", "closed", "clean", "dirty"] = "closed"
    if segment is at.log.segments[-1]:
        state = "active"
    elif compact:
        state = "clean" if segment.end_offset <= reasons.plan.first_dirty else "dirty"
    return SegmentExplanation(
        base_offset=segment.base_offset,
        end_offset=segment.end_offset,
        size=segment.size,
        age_ms=at.now_ms - segment.largest_time_ms if segment.size else None,
        state=state,
        location=at.locations[segment.base_offset],
        expired=reasons.is_expired(verdict),
        retention=reasons.retention(verdict),
        held_by=reasons.holders(verdict),
        limits=reasons.limits(verdict),
        compaction=reasons.compaction(segment) if compact else None,
        tombstones=reasons.tombstones(segment) if compact else None,
        roll=reasons.roll() if state == "active" else None,
    )
