"""What is on record of the producer ids that were given out, which only ever rise."""

from collections.abc import Iterable
from zlib import crc32

from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.metadata.table import Table

COUNTERS = Table("counters", int)
NEXT_PRODUCER_ID = "next-producer-id"
FIRST_ID_SINCE_RESTORE = "first-producer-id-since-restore"
# By a hash of the deleted topic's name, so that the table stays small however many names there are.
FIRST_ID_SINCE_DELETION = Table("first-producer-id-since-deletion", int)
_DELETION_ROWS = 256


def note_deletion(image: Image, topics: Iterable[str]) -> Changes:
    """Goes with the deletion of those topics. It reads the row `NEXT_PRODUCER_ID`."""
    changes: dict[str, bytes | None] = {}
    if next_id := image.rows(COUNTERS).get(NEXT_PRODUCER_ID):
        for topic in topics:
            changes |= FIRST_ID_SINCE_DELETION.put(_row(topic), next_id)
    return changes


def knows_all_writes(image: Image, topic: str, producer_id: int) -> bool:
    """Whether all that the producer ever wrote under the topic's name went to the present topic.

    Not if its id is older than a deletion or a restore, or comes from a cluster that was wiped.
    """
    counters = image.rows(COUNTERS)
    since_deletion = image.rows(FIRST_ID_SINCE_DELETION).get(_row(topic), 0)
    first_id = max(since_deletion, counters.get(FIRST_ID_SINCE_RESTORE, 0))
    return first_id <= producer_id < counters.get(NEXT_PRODUCER_ID, 0)


def _row(topic: str) -> str:
    return str(crc32(topic.encode()) % _DELETION_ROWS)
