"""Which records compaction keeps when it filters a batch."""

from array import array

from msgspec import Struct

from protocol.records.batch import INT64_MAX, INT64_MIN

SLOT_BYTES = 24  # of an offset map: an MD5 digest and an offset


class FilterRules(Struct, frozen=True, kw_only=True):
    """A record goes if the offset map has a later one for its key. These fields refine that."""

    # In rising order. A batch that ends at one of these offsets stays even when it is emptied.
    anchors: "array[int]"
    keep_from: int = INT64_MAX  # records from this offset on are not judged
    keep_keyless: bool = True
    expired_by: int = INT64_MIN  # tombstones go if their batch's horizon is no later
    new_horizon: int = -1  # for a batch that keeps a tombstone and has no horizon; -1 sets none
