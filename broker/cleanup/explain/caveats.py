"""What changes every prediction for a partition: a pause, or a round that is under way."""

from collections.abc import Callable

from msgspec.structs import replace

from broker.cleanup.explain.explanation import PartitionExplanation, Reason

# A round changes sizes, the dirty ratio, and which record of a segment is the youngest.
_SAME_AFTER_A_ROUND = {"policy", "no-limit", "empty", "below-start", "latest", "cleaning", "clean"}


def while_paused(explained: PartitionExplanation) -> PartitionExplanation:
    """The plans stay as they are, to show what resuming would do, but time ends no reason."""

    def held(reason: Reason) -> Reason:
        if reason.due_ms is None:
            return reason
        return Reason("paused", f"{reason.text}; but cleanup is paused", reason.setting)

    return _with_each_reason(explained, held)


def during_a_round(explained: PartitionExplanation) -> PartitionExplanation:
    def doubted(reason: Reason) -> Reason:
        if reason.code in _SAME_AFTER_A_ROUND or not (reason.certain or reason.setting):
            return reason
        if reason.code == "active" and reason.due_ms is None:
            return reason
        text = f"{reason.text}; the round that is under way may change this"
        return replace(reason, text=text, certain=False)

    return _with_each_reason(explained, doubted)


def _with_each_reason(
    explained: PartitionExplanation, change: Callable[[Reason], Reason]
) -> PartitionExplanation:
    segments = [
        replace(
            each,
            retention=change(each.retention),
            compaction=each.compaction and change(each.compaction),
            tombstones=each.tombstones and change(each.tombstones),
            roll=each.roll and change(each.roll),
        )
        for each in explained.segments
    ]
    versions = explained.versions and [replace(v, fate=change(v.fate)) for v in explained.versions]
    return replace(explained, segments=segments, versions=versions)
