"""The committed records that are left in the end: as a consumer reads them, and as files say."""

from collections import defaultdict

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from harness.segments import segment_bases, stored_batches
from harness.waiting import DEADLINE, wait_until
from harness.workload.clients import CONSUMING, EAGER, entry_of
from harness.workload.history import Entry, Log, Place

_COMMIT_KEY = b"\0\0\0\1"
_LEADER_MOVED = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
)


def consumed_logs(bootstrap, places):
    ours = {"bootstrap.servers": bootstrap, "group.id": "final", "enable.partition.eof": True}
    consumer = Consumer(EAGER | CONSUMING | ours)
    entries, unfinished = {place: [] for place in places}, set(places)
    try:
        consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in places])
        while unfinished:
            message = consumer.poll(DEADLINE)
            assert message is not None, f"found no end of {unfinished}"
            place = Place(message.topic(), message.partition())
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                unfinished.discard(place)
            else:
                entries[place].append(entry_of(message))
        return {place: Log(_start_of(consumer, place), found) for place, found in entries.items()}
    finally:
        consumer.close()


def _start_of(consumer, place):
    """Leaders go on moving back to their preferred brokers, and this call does not follow them."""

    def watermarks():
        try:
            return consumer.get_watermark_offsets(TopicPartition(*place), DEADLINE)
        except KafkaException as error:
            if error.args[0].code() not in _LEADER_MOVED:
                raise
        consumer.list_topics(place.topic, DEADLINE)
        return None

    return wait_until(watermarks, f"the leader of {place}")[0]


def stored_logs(data_dir):
    """Every partition of a broker, the internal ones too."""
    logs = {}
    for folder in data_dir.glob("*-[0-9]"):
        topic, partition = folder.name.rsplit("-", 1)
        logs[Place(topic, int(partition))] = Log(segment_bases(folder)[0], _committed(folder))
    return logs


def _committed(folder):
    entries, undecided = [], defaultdict(list)
    for batch in stored_batches(folder):
        header = batch.header
        if not header.is_control_batch:
            destination = undecided[header.producer_id] if header.is_transactional else entries
            for record in batch.records:
                write_id = dict(record.headers).get("id", b"").decode()
                destination.append(Entry(record.offset, write_id, record.key, record.value))
        elif batch.records:  # the cleaner leaves a producer's last marker empty
            ended = undecided.pop(header.producer_id, [])
            entries += ended if batch.records[0].key == _COMMIT_KEY else []
    return sorted(entries, key=lambda entry: entry.offset)
