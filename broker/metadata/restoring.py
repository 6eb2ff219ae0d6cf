"""How a backup's metadata changes when it is restored.

The broker went on after the backup, and its clients may remember the producer ids and leader epochs
that it gave out. No file tells how far it came, so both go on from the time of the restore, which
no broker outruns. That also sets two restores of one backup apart.
"""

from msgspec.structs import replace

from broker.metadata.bucket import LINEAGE, ROW, Lineage
from broker.metadata.cleanup_pause import Pause, set_pause
from broker.metadata.producer_ids import COUNTERS, FIRST_ID_SINCE_RESTORE, NEXT_PRODUCER_ID
from broker.metadata.store import Changes
from broker.metadata.topics import TOPICS, Topic

PRODUCER_IDS_PER_MS = 1000  # which stays below 2**53, for clients that hold an id in a double
EPOCH_ZERO_MS = 1_735_689_600_000  # from 2025, an epoch a second fits 31 bits until 2093
# How far each moves if the clock is behind what is stored.
PRODUCER_ID_STEP, EPOCH_STEP = 1 << 32, 100_000


def topics_in(rows: Changes) -> list[Topic]:
    """Raises ValueError if one is damaged."""
    prefix = TOPICS.key("")
    return [TOPICS.decode(row) for key, row in rows.items() if row and key.startswith(prefix)]


def changes_on_restore(rows: Changes, now_ms: int) -> Changes:
    changes = dict(set_pause(Pause(now_ms, "restored")))
    if stored := rows.get(LINEAGE.key(ROW)):  # the original may still be adding to its history
        lineage = LINEAGE.decode(stored)
        changes |= LINEAGE.put(ROW, Lineage(None, lineage.history or lineage.parent))
    stored_id = COUNTERS.decode(rows.get(COUNTERS.key(NEXT_PRODUCER_ID)) or b"0")
    first_id = unused_producer_id(stored_id, now_ms)
    for counter in (NEXT_PRODUCER_ID, FIRST_ID_SINCE_RESTORE):
        changes |= COUNTERS.put(counter, first_id)
    for topic in topics_in(rows):
        states = tuple(
            replace(state, leader_epoch=unused_epoch(state.leader_epoch, now_ms))
            for state in topic.partitions
        )
        changes |= TOPICS.put(topic.name, replace(topic, partitions=states))
    return changes


def unused_producer_id(stored: int, now_ms: int) -> int:
    return _ahead_of(stored, now_ms * PRODUCER_IDS_PER_MS, PRODUCER_ID_STEP)


def unused_epoch(stored: int, now_ms: int) -> int:
    return _ahead_of(stored, (now_ms - EPOCH_ZERO_MS) // 1000, EPOCH_STEP)


def _ahead_of(stored: int, by_clock: int, step: int) -> int:
    return by_clock if by_clock > stored else stored + step
