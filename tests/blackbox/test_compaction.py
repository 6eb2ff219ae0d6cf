"""A compacted topic keeps each key's latest record, at its offset."""

import pytest

from harness.batches import CODECS, Record, now_ms
from harness.segments import (
    COMPACTING,
    DAY,
    HOUR,
    MINUTE,
    read_checkpoint,
    segment_bases,
    stored_batches,
)
from harness.transactions import Transactor, read_committed
from harness.waiting import wait_until
from tests.protocol.records.test_kernel import COLLIDING_KEYS

PROMPT = {"log.cleaner.backoff.ms": 20}


@pytest.fixture(scope="module")
def broker(broker_starter, broker_kind):
    with broker_starter(broker_kind) as start:
        yield start(PROMPT)


class Story:
    """A compacted topic whose segments are dated an hour apart."""

    def __init__(self, broker, config=None, began=None):
        self.broker, self.client = broker, broker.connect()
        self.topic = self.client.create_topic(config=COMPACTING | (config or {}))
        self.directory = broker.partition_dir(self.topic)
        self.time = began or now_ms() - 2 * DAY

    def write(self, *entries, **options):
        """One batch. "k=v" is a record, and "k" a tombstone."""
        pairs = (entry.encode().partition(b"=") for entry in entries)
        records = [Record(key, value * 50 if has else None) for key, has, value in pairs]
        return self.client.produce(self.topic, *records, timestamp=self.time, **options)

    def roll(self):
        """Starts a segment with a record of a new key, and returns its offset."""
        self.time += HOUR
        return self.write(f"{self.time}=filler")

    def checkpoint(self):
        path = self.broker.data_dir / "cleaner-offset-checkpoint"
        return read_checkpoint(path).get((self.topic, 0), 0)

    def clean(self):
        offset = self.roll()
        wait_until(lambda: self.checkpoint() >= offset, f"a round to reach {offset}")

    def offsets(self):
        return self.client.offsets(self.topic)


@pytest.fixture
def story(broker):
    return Story(broker)


def wait_for_a_whole_look(broker):
    """Two logs are cleaned one after the other, so every log has been looked at in between."""
    for _ in range(2):
        other = Story(broker)
        other.write("k=v")
        other.clean()


@pytest.mark.parametrize("codec", CODECS)
def test_k1_k2_k1_k1_k3_k2_compacts_to_offsets_3_4_5(story, codec):
    story.write("K1=0", "K2=1", "K1=2", "K1=3", codec=codec)
    story.write("K3=4", "K2=5", codec=codec)
    story.clean()
    *cleaned, _ = story.client.fetch_all(story.topic)
    assert [(r.offset, r.key, r.value[:1]) for r in cleaned] == [
        (3, b"K1", b"3"),
        (4, b"K3", b"4"),
        (5, b"K2", b"5"),
    ]
    assert [each.codec for each in stored_batches(story.directory)[:-1]] == [codec] * 2
    assert story.client.start_offset(story.topic) == 0


def test_the_active_segment_is_left_alone_and_small_segments_merge(story):
    story.write("k=1")
    story.roll()
    story.write("k=2")
    story.clean()
    story.write("k=3", "k=4")
    wait_for_a_whole_look(story.broker)
    assert (story.offsets(), segment_bases(story.directory)) == ([1, 2, 3, 4, 5], [0, 3])


def test_a_tombstone_is_stamped_and_stays_for_its_retention(story):
    story.write("k=1", "k")
    written, before = story.time, now_ms()
    story.clean()
    story.clean()
    tombstone = stored_batches(story.directory)[0]
    assert tombstone.records == [Record(b"k", None, written, (), 1)]
    assert tombstone.header.attributes & 0x40
    assert before + DAY <= tombstone.header.first_timestamp <= now_ms() + DAY


def test_a_tombstone_whose_time_is_up_goes_with_the_next_round_and_no_sooner(broker):
    story = Story(broker, {"delete.retention.ms": 0})
    story.write("k=1", "k")
    story.clean()
    wait_for_a_whole_look(broker)
    assert story.offsets() == [1, 2]
    story.clean()
    assert story.offsets() == [2, 3]


def test_the_minimum_lag_spares_young_segments(broker):
    story = Story(broker, {"min.compaction.lag.ms": 90 * MINUTE}, began=now_ms() - 2 * HOUR)
    story.write("old=1", "old=2")
    story.clean()
    story.write("young=1", "young=2")
    story.roll()
    wait_for_a_whole_look(broker)
    assert story.offsets() == [1, 2, 3, 4, 5]


def test_the_dirty_ratio_holds_a_log_back_until_the_maximum_lag(broker):
    story = Story(broker, {"min.cleanable.dirty.ratio": 0.5})
    story.write(*(f"{key}=v" for key in range(20)))
    story.clean()
    story.write("0=again")
    story.roll()
    wait_for_a_whole_look(broker)
    assert story.offsets()[0] == 0
    story.client.alter_topic(story.topic, {"max.compaction.lag.ms": HOUR})
    wait_until(lambda: story.offsets()[0] == 1)


def test_a_producers_last_batch_stays_as_a_header(story):
    sender = {"producer_id": story.client.new_producer_id(), "producer_epoch": 0}
    story.time = now_ms() - 3 * HOUR  # or the producer would count as expired
    story.write("k=1", base_sequence=0, **sender)
    story.write("k=2", base_sequence=1, **sender)
    story.write("k=3")
    story.clean()
    kept = [
        (each.header.base_offset, len(each.records)) for each in stored_batches(story.directory)
    ]
    assert kept == [(1, 0), (2, 1), (3, 1)]
    assert story.write("k=4", base_sequence=2, **sender) == 4


def test_aborted_records_go_and_replace_nothing(broker):
    story = Story(broker, began=now_ms() - 10 * MINUTE)  # markers carry the broker's time
    transactor = Transactor(story.client).init()
    story.write("k=plain", "j=plain")
    transactor.send(story.topic, Record(b"j", b"committed")).commit()
    transactor.send(story.topic, Record(b"k", b"aborted")).abort()
    wait_until(lambda: story.client.end_offset(story.topic, isolation_level=1) == 6)
    story.clean()
    assert story.offsets() == [0, 2, 6]
    assert [record.offset for record in read_committed(story.client, story.topic)] == [0, 2, 6]


@pytest.mark.cordwood_only("Kafka takes two keys with one MD5 for the same key")
def test_two_keys_with_one_md5_both_survive(story):
    records = [Record(key, b"value") for key in COLLIDING_KEYS]
    story.client.produce(story.topic, *records, timestamp=story.time)
    story.clean()
    assert story.offsets() == [0, 1, 2]


def test_a_cleaned_log_and_its_checkpoint_survive_a_kill(start_broker):
    story = Story(broker := start_broker(PROMPT))
    story.write("k=1", "k=2", "j=1")
    story.clean()
    story.client = broker.restart(kill=True).connect()
    assert (story.offsets(), story.checkpoint()) == ([1, 2, 3], 3)
    story.write("k=3")
    story.clean()
    assert story.offsets() == [2, 3, 4, 5]
