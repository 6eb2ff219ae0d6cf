from harness.batches import Record, now_ms
from harness.waiting import wait_until
from tests.broker.admin.api import NO_RETENTION_CHECK, Api
from tests.broker.cli.running import Commands


def test_explain_roll_and_compact(run, client, create_topic):
    topic = create_topic(config={"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 1})
    client.produce(topic, Record(b"a", b"1"), Record(b"a", None), Record(b"b", b"2"))
    assert run("explain", topic).count("still the active segment") == 1
    assert "Closed 1 segment." in run("roll", topic)
    assert "is not above 1 (min.cleanable.dirty.ratio, topic setting)" in run("explain", topic)
    versions = run("explain", topic, "--key", "a")
    assert "replaced by offset 1" in versions and "tombstone" in versions
    assert "No record has this key" in run("explain", topic, "--key-hex", "ff")
    assert "Removed 1 record " in run("compact", topic)
    (partition,) = run.json("explain", topic, "-p", 0)["partitions"]
    assert [each["state"] for each in partition["segments"]] == ["clean", "active"]


def test_what_if_changes_nothing_and_expire_does(start_broker):
    broker = start_broker(NO_RETENTION_CHECK)
    run, client = Commands(broker), broker.connect()
    topic = client.create_topic()
    client.produce(topic, b"old", timestamp=now_ms() - 7_200_000)
    supposed = run("explain", topic, "--what-if", "retention.ms=3600000")
    assert "expired" in supposed and "would free 71 bytes" in supposed
    assert run.json("expire", topic)["freed_bytes"] == 0
    run("topics", "alter", topic, "--config", "retention.ms=3600000")
    assert "Deleted 1 segment and freed 71 bytes." in run("expire", topic)
    assert client.start_offset(topic) == 1
    assert "cleanup.policy" in run("compact", topic, status=1)
    assert "key=value" in run("explain", topic, "--what-if", "retention.ms", status=2)


def test_erase_asks_first(run, broker, client, topic):
    client.produce(topic, Record(b"alice", b"a secret"), Record(b"\xfe", b"2"), Record(b"c", b"3"))
    for answer in ("n\n", "\n", ""):
        run("erase", topic, "--key", "alice", stdin=answer, status=1)
    assert client.offsets(topic) == [0, 1, 2]
    assert "Erased 1 record " in run("erase", topic, "--key", "alice", stdin="y\n")
    assert not any(b"a secret" in f.read_bytes() for f in broker.partition_dir(topic).iterdir())
    assert run.json("erase", topic, "--key-hex", "FE", "--yes")["records_removed"] == 1
    assert client.offsets(topic) == [2]
    run("erase", topic, "--yes", status=2)


def test_pause_and_resume(start_broker):
    broker = start_broker()
    run, client = Commands(broker), broker.connect()
    assert "paused since" in run("cleanup", "pause")
    first = run.json("cleanup", "pause")["paused"]
    assert first == Api(broker).get("broker")["cleanup"]["paused"]
    topic = client.create_topic(config={"retention.ms": 1000})
    client.produce(topic, b"old", timestamp=now_ms() - 7_200_000)
    explained = run("explain", topic)
    assert "but cleanup is paused" in explained and "resumed, retention frees 71 bytes" in explained
    assert "cordwood cleanup resume" in run("expire", topic, status=1)
    assert run.json("cleanup", "resume") == {"paused": None}
    wait_until(lambda: client.start_offset(topic) == 1)
