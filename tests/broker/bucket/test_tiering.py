"""Segments that are only in a `file://` bucket."""

import shutil

import pytest

from harness.batches import Record, now_ms
from harness.brokers import StartFailed
from harness.client import new_topic, succeeded
from harness.transactions import Transactor, read_committed
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from tests.broker.admin.api import Api
from tests.broker.bucket.backing_up import (
    TIERED,
    files_in,
    flip,
    holds,
    locations,
    restore_json,
    settings_for,
    tier_all,
    wait_for_point,
)
from tests.broker.cli.running import Commands

pytestmark = pytest.mark.cordwood_only("Kafka needs a plug-in for tiering")

MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED = -3, -4, -5


def offset_at(client, topic, time):
    return succeeded(client.try_list_offset(topic, time, version=9)).offset


def test_both_tiers_read_as_one_log_also_after_a_restore(start_broker, url, folder, tmp_path):
    def check(client):
        assert [each.value for each in read_committed(client, topic)] == [*old, b"paid", b"new"]
        times = (first_ms + 2, MAX_TIMESTAMP)
        assert [offset_at(client, topic, each) for each in times] == [2, 3]

    broker = start_broker(settings_for(url))
    client, run = broker.connect(), Commands(broker)
    topic, first_ms = client.create_topic(1, TIERED), now_ms() + 60_000
    assert offset_at(client, topic, LATEST_TIERED) == -1
    old = [bytes([number]) * 400_000 for number in range(4)]  # in more than one piece
    for number, value in enumerate(old):
        client.produce(topic, value, timestamp=first_ms + number)
    Transactor(client).init().send(topic, b"paid").commit()
    straddling = Transactor(client).init().send(topic, b"aborted")
    tier_all(broker, topic)
    straddling.abort()
    client.produce(topic, b"new")
    wait_for_point(broker)
    assert locations(broker, topic) == ["bucket", "both"] and "on disk" in run("explain", topic)
    assert [offset_at(client, topic, each) for each in (EARLIEST_LOCAL, LATEST_TIERED)] == [7, 6]
    assert sum(each.stat().st_size for each in files_in(folder, "packs")) < 1_610_000  # one copy
    assert Api(broker).get(f"topics/{topic}/records?limit=1&partition=0&offset=0")["records"]
    check(client)
    assert Api(broker).post("verify")["reasons"] == []
    run("backup", tmp_path / "copy")
    check(broker.restart(kill=True).connect())

    broker.kill()
    run("verify", tmp_path / "copy")
    assert restore_json(url, tmp_path / "whole", "--download-all")["bytes"] > 1_600_000
    shutil.rmtree(broker.data_dir)
    assert restore_json(url, broker.data_dir)["bytes"] < 20_000
    with pytest.raises(StartFailed, match="has segments in a bucket"):
        start_broker({"log.dirs": broker.data_dir})
    check(client := broker.start().connect())
    assert client.produce(topic, b"more") == 9

    pack = max(files_in(folder, "packs"), key=lambda each: each.stat().st_size)
    flip(pack, pack.stat().st_size // 2)
    client = broker.restart().connect()
    answers = {client.try_fetch(topic, at, min_bytes=0).error_code for at in range(4)}
    assert ErrorCode.KAFKA_STORAGE_ERROR in answers and client.produce(topic, b"still") == 10


def test_cleanup_reaches_tiered_segments(start_broker, url, folder):
    broker = start_broker(settings_for(url, cordwood_bucket_retention_ms=100))
    client, run = broker.connect(), Commands(broker)
    users = client.create_topic(1, TIERED | {"cleanup.policy": "compact"})
    events = client.create_topic(1, TIERED)
    for age in (b"stale", b"fresh"):
        client.produce(users, Record(b"alice", b"private " + age), Record(b"bob", age + b" bob"))
        client.produce(events, (age + b" event") * 1000)
        for topic in (users, events):
            tier_all(broker, topic)
    run("compact", users)
    succeeded(client.try_delete_records(events, 1))
    run("expire", events)
    wait_until(lambda: not holds(folder, b"stale event"))
    tier_all(broker, users)
    assert client.values(users) == [b"private fresh", b"fresh bob"]
    run("erase", users, "--key", "alice", "--yes")
    assert not holds(folder, b"private")
    tier_all(broker, users)
    client = broker.restart(kill=True).connect()
    assert client.values(users) == [b"fresh bob"] and client.values(events) == [
        b"fresh event" * 1000
    ]

    client.alter_topic(events, {"remote.storage.enable": False})
    assert client.offsets(events) == [1]
    client.alter_topic(events, {"remote.log.delete.on.disable": True})
    client.delete_topic(users)
    wait_until(lambda: not holds(folder, b"fresh"))


def test_the_budget_moves_what_it_can_and_only_confirmed_segments(start_broker, url, folder):
    broker = start_broker(settings_for(url, cordwood_disk_budget_bytes=25_000))
    client, run = broker.connect(), Commands(broker)
    topic, plain = client.create_topic(1, {"remote.storage.enable": True}), client.create_topic()
    client.produce(plain, b"oldest")
    run("roll", plain)
    wait_for_point(broker)
    folder.rename(away := folder.with_name("away"))
    folder.touch()
    for _ in range(4):
        client.produce(topic, bytes(10_000))
        run("roll", topic)
    wait_until(lambda: Api(broker).get("bucket")["late"])
    assert locations(broker, topic) == ["disk"] * 5
    folder.unlink()
    away.rename(folder)
    wait_until(lambda: locations(broker, topic) == ["bucket", "bucket", "both", "both", "disk"])
    assert client.offsets(topic) == [0, 1, 2, 3] and client.values(plain) == [b"oldest"]

    too_long = {"remote.storage.enable": True, "retention.ms": 5, "local.retention.ms": 6}
    assert "is above" in client.try_create_topic(new_topic("a", 1, too_long)).error_message


def test_a_history_larger_than_the_disk_is_compacted_a_segment_at_a_time(start_broker, url):
    broker = start_broker(settings_for(url, cordwood_disk_budget_bytes=100_000))
    client, run = broker.connect(), Commands(broker)
    config = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 1, "segment.bytes": 1 << 20}
    topic = client.create_topic(1, TIERED | config)
    for key in (b"a", b"b", b"c"):
        client.produce(topic, Record(key, b"old"), Record(key, key * 600_000))
        tier_all(broker, topic)
    assert run.json("compact", topic)["records_removed"] == 3
    assert len(broker.events("segment tiered", reason="rewritten")) == 3
    assert client.offsets(topic) == [1, 3, 5]
