"""Where producer ids and leader epochs go on from after a restore."""

from broker.metadata.producer_ids import COUNTERS, NEXT_PRODUCER_ID
from broker.metadata.restoring import changes_on_restore, topics_in
from broker.metadata.topics import TOPICS, PartitionState, Topic

NOW, HOUR = 1_800_000_000_000, 3_600_000
BACKUP = TOPICS.put("t", Topic("t", bytes(16), (PartitionState((1,), (1,), 1, 7),), {}))


def restored(rows, now_ms):
    return rows | changes_on_restore(rows, now_ms)


def counters(rows):
    (topic,) = topics_in(rows)
    return int(rows[COUNTERS.key(NEXT_PRODUCER_ID)]), topic.partitions[0].leader_epoch


def test_a_second_restore_of_one_backup_passes_what_the_first_can_have_used():
    first_id, first_epoch = counters(restored(BACKUP, NOW))
    second_id, second_epoch = counters(restored(BACKUP, NOW + HOUR))
    assert first_id + 10**9 < second_id < 2**53 and first_epoch + 3600 <= second_epoch < 2**31


def test_they_rise_although_the_clock_is_behind():
    first = restored(BACKUP, NOW)
    for earlier, later in zip(counters(first), counters(restored(first, 0)), strict=True):
        assert later >= earlier + 100_000
