"""The answer to "why is this still on disk?". Every Struct here is ready for JSON.

Times are in milliseconds since 1970, on the broker's clock. A prediction supposes that nothing
more is written and no setting changes. It names the moment from which the work is due; the next
check then does it.
"""

from typing import Literal

from msgspec import Struct

from broker.metadata.cleanup_pause import Pause

Location = Literal["disk", "both", "bucket"]  # "both" once all of it is in the bucket too


class Setting(Struct, frozen=True):
    key: str
    value: str
    origin: str  # such as "default", "topic setting" or "log.retention.hours in FILE line 3"


class Reason(Struct, frozen=True):
    code: str  # for programs; docs/cleanup.md lists them
    text: str  # for people; it names the setting and its origin
    setting: Setting | None = None
    due_ms: int | None = None  # None if time alone does not bring it about
    certain: bool = True  # False if other cleanup comes first, and may shift `due_ms`


class Limit(Struct, frozen=True):
    """A limit on size, which takes a segment whatever its age."""

    setting: Setting
    room_bytes: int  # what must still be written: to the partition, or for the budget anywhere


class SegmentExplanation(Struct, frozen=True, kw_only=True):
    base_offset: int
    end_offset: int  # the first offset after it
    size: int
    age_ms: int | None  # of its youngest record; below 0 for one dated ahead, None if it has none
    state: Literal["active", "closed", "clean", "dirty"]  # the last two if the topic is compacted
    location: Location
    expired: bool  # the next check of retention or the disk budget deletes it
    retention: Reason  # when the whole segment goes
    held_by: list[str]  # those of cordwood.retention.groups that have yet to finish it
    limits: list[Limit]  # those that more writing would reach, the nearest first
    compaction: Reason | None  # when it is cleaned, if the topic is compacted
    tombstones: Reason | None  # when its first stamped tombstone goes, if it has one
    roll: Reason | None  # when it is closed, if it is active


class Version(Struct, frozen=True, kw_only=True):
    """One record of the key that was asked about."""

    offset: int
    timestamp: int
    value_size: int | None  # None for a tombstone
    segment: int  # its base offset
    fate: Reason


class DeletedFiles(Struct, frozen=True):
    """What has left the log, and waits out `file.delete.delay.ms`."""

    names: list[str]
    size: int
    unlink_ms: int


class PartitionExplanation(Struct, frozen=True, kw_only=True):
    partition: int = 0
    online: bool = True
    size: int
    local_size: int  # without what is only in the bucket
    start_offset: int
    cleaner_offset: int | None  # the first dirty offset, if the topic is compacted
    last_stable_offset: int
    high_watermark: int
    end_offset: int
    dirty_ratio: float | None
    uncleanable: str | None = None  # why its last round failed
    expired_bytes: int  # what retention and the disk budget free at their next check
    compactable_bytes: int | None = None  # with `what_if`: what a due round would free besides
    segments: list[SegmentExplanation]
    deleted: list[DeletedFiles] = []
    versions: list[Version] | None  # with `key`: the latest thousand, oldest first
    versions_left_out: int


class Explanation(Struct, frozen=True, kw_only=True):
    topic: str
    now_ms: int
    paused: Pause | None  # if so, what is expired or due stays until cleanup is resumed
    what_if: dict[str, str]  # the settings supposed; all else is described as it would then be
    settings: list[Setting]  # those that govern this topic's cleanup
    would_free_bytes: int  # the sum of every `expired_bytes` and `compactable_bytes`
    partitions: list[PartitionExplanation]
