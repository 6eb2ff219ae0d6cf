"""What becomes of each version of one key."""

from msgspec.structs import replace

from broker.cleanup.explain.explanation import Reason, Version
from broker.cleanup.explain.reasons import POLICY, TOMBSTONE_RETENTION, Reasons, Situation
from broker.cleanup.explain.wording import span_text
from storage.cleanup.explain.records import Sighting
from storage.segment.seek import slot_of


class KeyVersions:
    def __init__(self, situation: Situation, reasons: Reasons) -> None:
        self._at, self._reasons = situation, reasons

    def versions(self, found: list[Sighting]) -> list[Version]:
        versions = []
        successor = None  # the key's next committed record
        for record in reversed(found):
            versions.append(
                Version(
                    offset=record.offset,
                    timestamp=record.timestamp,
                    value_size=record.value_size,
                    segment=self._at.segments[self._slot(record)].base_offset,
                    fate=self._fate(record, successor),
                )
            )
            if not (record.aborted or record.undecided):
                successor = record
        return versions[::-1]

    def _fate(self, record: Sighting, successor: Sighting | None) -> Reason:
        """Whichever of retention and compaction comes first."""
        reasons = self._reasons
        retention = reasons.retention(reasons.retention_plan.verdicts[self._slot(record)])
        if record.offset < self._at.log.start_offset:
            text = f"below the log start offset, and on disk with its segment: {retention.text}"
            return replace(retention, code="below-start", text=text)
        if not self._at.config.compact:
            return retention
        fate = self._in_compaction(record, successor)
        if retention.due_ms is None:
            return fate
        if fate.due_ms is None:
            return replace(retention, code=fate.code, text=f"{fate.text}; {retention.text}")
        return retention if retention.due_ms <= fate.due_ms else fate

    def _in_compaction(self, record: Sighting, successor: Sighting | None) -> Reason:
        reasons = self._reasons
        if record.aborted:
            return self._at_cleaning_of(record, "aborted", "aborted, and goes when it is cleaned")
        expiry = None
        if record.value_size is None and record.horizon_ms is not None:
            expiry = reasons.tombstone(record.horizon_ms, record.offset)
        if successor:
            text = f"replaced by offset {successor.offset}, and goes when that is cleaned"
            fate = self._at_cleaning_of(successor, "superseded", text)
            if fate.due_ms is None and expiry and expiry.due_ms is not None:
                return replace(expiry, certain=not reasons.is_cleaned_before(expiry.due_ms))
            return fate
        if expiry:
            return expiry
        if record.undecided:
            return reasons.transaction(record.producer_id)
        if record.value_size is not None:
            return reasons.citing(POLICY, "latest", "the latest value, which compaction keeps")
        span = span_text(self._at.config.delete_retention_ms)
        text = f"a tombstone, kept for at least {span} from its first cleaning"
        kept = reasons.citing(TOMBSTONE_RETENTION, "tombstone", text)
        return replace(kept, text=self._at_cleaning_of(record, kept.code, kept.text).text)

    def _at_cleaning_of(self, record: Sighting, code: str, text: str) -> Reason:
        reason = self._reasons.compaction(self._at.log.segments[self._slot(record)])
        return replace(reason, code=code, text=f"{text}: {reason.text}")

    def _slot(self, record: Sighting) -> int:
        return slot_of(self._at.segments, record.offset)
