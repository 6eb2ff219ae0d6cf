"""What recovery found wrong with a log and what it did, as plain data for the broker to report."""

from enum import StrEnum

from msgspec import Struct


class Finding(StrEnum):
    REBUILT_INDEX = "rebuilt index"
    CUT_TAIL = "cut torn tail"
    QUARANTINED = "quarantined damaged bytes"
    MISSING_OFFSETS = "offsets are missing"
    RESTORED_EPOCH = "restored leader epoch"
    DROPPED_SNAPSHOT = "dropped damaged snapshot"
    FINISHED_SWAP = "finished interrupted cleaning"


class Note(Struct, frozen=True, omit_defaults=True):
    finding: Finding
    file: str
    position: int | None = None  # of the first bad byte
    size: int | None = None  # of the bytes that were taken out
    offset: int | None = None  # the first one lost, from which a replica could fetch again
    moved_to: str | None = None
