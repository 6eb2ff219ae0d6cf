"""Kafka's files on disk: its dump tool verifies ours, and each broker serves the other's."""

import re
import shutil

import pytest

from harness.batches import CODECS, Record, now_ms, patched, read_batches
from harness.kafka import run_tool
from harness.segments import COMPACTING, DAY, HOUR, ROLLING, segment_bases, stored_batches
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from tests.compat.clients.toolchains import require

pytestmark = pytest.mark.cordwood_only("runs both brokers whatever --broker says")

SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "log.index.interval.bytes": 200,
}
USER_TOPICS = {"plain": ROLLING, "compacted": COMPACTING}
TOPICS = (*USER_TOPICS, "__consumer_offsets", "__transaction_state")
START_MS = now_ms() - 2 * DAY


@pytest.fixture(autouse=True)
def java():
    require("java", "mvn")


def fill(client):
    """Every codec, headers, tombstones, both endings, a cleaning, and a transaction left open."""
    producer = Transactor(client, "writer").init()
    for topic, config in USER_TOPICS.items():
        client.create_topic(config=config, name=topic)
        for hour, codec in enumerate(CODECS):
            for number in range(6):
                records = [
                    Record(f"{codec}-{number}".encode(), b"unique" * 40, headers=[("h", b"1")]),
                    Record(b"repeated", b"old" * 40),
                    Record(b"deleted", None),
                ]
                client.produce(
                    topic, *records, codec=codec, timestamp=START_MS + hour * HOUR + number
                )
        producer.send(topic, Record(b"aborted", b"x")).abort()
        producer.send(topic, Record(b"repeated", b"new")).send_offset("readers", topic, 7).commit()
        client.produce(topic, Record(b"active", b"x"), timestamp=now_ms() + HOUR - 60_000)
    wait_until(lambda: b"old" * 40 not in client.values("compacted"), "the cleaner")
    return producer.send("plain", Record(b"open", b"x"))


def everything_seen(client):
    times = [START_MS + hour * HOUR + 3 for hour in range(len(CODECS))]
    return {
        topic: {
            "records": client.fetch_all(topic),
            "committed": read_committed(client, topic),
            "offsets by time": [client.try_list_offset(topic, time).offset for time in times],
            "the group's offset": committed_offset(client, "readers", topic),
        }
        for topic in USER_TOPICS
    }


def dump(paths, *options):
    done = run_tool("DumpLogSegments", "--files", ",".join(map(str, paths)), *options)
    # It remarks on every gap that compaction leaves, and on each segment's first offset.
    assert (
        re.sub(r"Non-consecutive offsets in .*\n|  -?\d+ is followed by \d+\n", "", done.stderr)
        == ""
    )
    return done.stdout


def test_kafka_dump_log_verifies_our_files(start_cordwood):
    broker = start_cordwood(SETTINGS)
    producer = fill(broker.connect())
    broker.stop()
    folders = [broker.partition_dir(topic) for topic in USER_TOPICS]

    def files(*suffixes):
        return [p for folder in folders for p in sorted(folder.iterdir()) if p.suffix in suffixes]

    text = dump(files(".log"), "--deep-iteration")
    batches = [each for folder in folders for each in stored_batches(folder)]
    assert text.count("isvalid: true") == len(batches) and "invalid" not in text
    offsets = [int(offset) for offset in re.findall(r"^\| offset: (\d+)", text, re.MULTILINE)]
    assert offsets == [record.offset for each in batches for record in each.records]
    assert re.search(r"deleteHorizonMs: OptionalLong\[\d+\]", text)

    indexes = [path for path in files(".index", ".timeindex") if path.stat().st_size]
    assert dump(indexes, "--index-sanity-check").count("passed sanity check") == len(indexes)
    text = dump(files(".index", ".timeindex", ".txnindex", ".snapshot"))
    assert text.count(" position: ") > 10 and text.count("timestamp: ") > 10
    assert f"producerId: {producer.id} firstOffset: 90 lastOffset: 91 lastStableOffset: 92" in text
    assert "currentTxnFirstOffset: OptionalLong[95]" in text

    text = dump(broker.partition_dir("__consumer_offsets").glob("*.log"), "--offsets-decoder")
    assert '"group":"readers","topic":"plain","partition":0' in text and '"offset":7' in text
    segments = broker.partition_dir("__transaction_state").glob("*.log")
    text = dump(segments, "--transaction-log-decoder")
    assert '"transactionalId":"writer"' in text and '"topic":"plain","partitionIds":[0]' in text


def swap_partitions(one, other, spare):
    """Each keeps only `partition.metadata`, which has its own id for the topic."""
    for topic in TOPICS:
        for source, target in (
            (one.partition_dir(topic), spare),
            (other.partition_dir(topic), one.partition_dir(topic)),
            (spare, other.partition_dir(topic)),
        ):
            for path in source.iterdir():
                if path.name != "partition.metadata":
                    shutil.move(path, target)


def change_topic_ids(directory, old_ids, new_ids):
    """A committed offset counts only for the topic whose id it holds."""
    for path in directory.glob("*.log"):
        batches = [each.data for each in read_batches(path.read_bytes())]
        for old, new in zip(old_ids, new_ids, strict=True):
            batches = [patched(data.replace(old, new)) for data in batches]
        path.write_bytes(b"".join(batches))


def test_each_broker_serves_the_partitions_that_the_other_wrote(
    start_cordwood, start_kafka, tmp_path
):
    ours, kafka = start_cordwood(SETTINGS), start_kafka(SETTINGS)
    written, ids = {}, {}
    for broker in (ours, kafka):
        client = broker.connect()
        written[broker] = fill(client), everything_seen(client)
        ids[broker] = [client.metadata([name]).topics[0].topic_id for name in USER_TOPICS]
        broker.stop()
    assert segment_bases(ours.partition_dir("plain")) == segment_bases(kafka.partition_dir("plain"))

    swap_partitions(ours, kafka, tmp_path)

    for broker, writer in ((ours, kafka), (kafka, ours)):
        change_topic_ids(broker.partition_dir("__consumer_offsets"), ids[writer], ids[broker])
        producer, seen = written[writer]
        producer.client = client = broker.start().connect()
        assert everything_seen(client) == seen
        producer.send("plain", Record(b"continued", b"x")).commit()
        assert [r.key for r in read_committed(client, "plain")[-2:]] == [b"open", b"continued"]
