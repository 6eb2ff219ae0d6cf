"""A single node that backs up to `file://`, and what is restored from there."""

import shutil

import pytest

from broker.cli.output import Exit, time_text
from harness.batches import Record, now_ms
from harness.brokers import StartFailed
from harness.segments import segment_file, stored_bytes
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from storage.remote.bucket import Bucket
from storage.remote.history import History
from tests.blackbox.test_restore import restore
from tests.broker.admin.api import Api, commit
from tests.broker.bucket.backing_up import (
    files_in,
    flip,
    holds,
    requests_of,
    restore_json,
    settings_for,
    wait_for_point,
)
from tests.broker.cli.running import Commands

pytestmark = pytest.mark.cordwood_only("our own feature")

FEW_PARTITIONS = {"offsets_topic_num_partitions": 2, "transaction_state_log_num_partitions": 2}


def test_the_bucket_alone_brings_back_each_point(start_broker, url, folder, tmp_path):
    broker = start_broker(settings_for(url, **FEW_PARTITIONS))
    client, run = broker.connect(), Commands(broker)
    topic = client.create_topic(2, {"retention.ms": 10**9})
    client.produce(topic, b"deleted")
    client.produce(topic, b"early")
    early_ms = wait_for_point(broker)
    run("roll", topic)
    client.try_delete_records(topic, 1)
    Transactor(client).init().send(topic, b"aborted").abort()
    Transactor(client).init().send(topic, b"paid").send(topic, b"sent", partition=1).commit()
    Transactor(client, "slow").init().send(topic, b"undecided")
    commit(client, "readers", topic, 2)
    run("users", "add", "alice", stdin="a long secret\n")
    wait_for_point(broker)
    stored = stored_bytes(broker.partition_dir(topic))
    broker.kill()
    shutil.rmtree(broker.data_dir)

    assert restore_json(url, broker.data_dir)["damage"] == []
    assert stored_bytes(broker.partition_dir(topic)) == stored
    client = broker.start().connect()
    assert not broker.events("rebuilt index")
    assert client.start_offset(topic) == 1
    assert committed_offset(client, "readers", topic) == 2
    assert Transactor(client, "slow").describe().transaction_state == "Ongoing"
    Transactor(client, "slow").init()
    assert [each.value for each in read_committed(client, topic, start=1)] == [b"early", b"paid"]
    assert [each.value for each in read_committed(client, topic, 1)] == [b"sent"]
    assert "alice" in run("users", "list")
    assert "1000000000" in run("topics", "describe", topic, "--json")

    wait_for_point(broker)
    histories = restore(url, tmp_path / "early", status=Exit.USAGE)
    (first,) = wait_until(lambda: Api(broker).get("bucket")["other_histories"])
    assert first in histories and Api(broker).get("bucket")["history"] in histories
    found = restore_json(url, tmp_path / "early", "--history", first, "--at", time_text(early_ms))
    assert (found["point_ms"], found["records"]) == (early_ms, 2)
    assert "no whole point" in restore(url, tmp_path / "x", "--history", first, "--at=1d", status=1)


def test_only_new_bytes_go_up_in_few_requests(start_broker, url, folder):
    def stored():
        return sum(each.stat().st_size for each in files_in(folder, "packs"))

    broker = start_broker(settings_for(url, cordwood_bucket_interval_ms=10**6))
    client = broker.connect()
    topic = client.create_topic(40)
    for _ in range(2):
        wait_until(lambda: Api(broker).get("bucket")["last_point_ms"])
        packs = len(files_in(folder, "packs"))
        for partition in range(40):
            client.produce(topic, bytes(1000), partition=partition)
        broker.stop()  # which adds a point
        assert len(files_in(folder, "packs")) == packs + 1
        assert stored() == sum(each.stat().st_size for each in broker.data_dir.glob("*/*.log"))
        client = broker.start().connect()

    broker.settings |= settings_for(url)
    wait_for_point(broker.restart())
    wait_until(lambda: Api(broker).get("bucket")["stored_bytes"] == stored())
    before = requests_of(broker)
    for _ in range(3):
        wait_for_point(broker)
    assert requests_of(broker) == before
    broker.connect().produce(topic, bytes(1000))
    wait_for_point(broker)
    assert Api(broker).get("bucket")["stored_bytes"] == stored()


def test_what_is_deleted_leaves_the_bucket_once_its_points_expire(start_broker, url, folder):
    broker = start_broker(settings_for(url, cordwood_bucket_retention_ms=200))
    client = broker.connect()
    doomed, trimmed, kept = (client.create_topic() for _ in range(3))
    client.produce(doomed, b"of a deleted topic" * 500)
    client.produce(trimmed, b"of a deleted segment" * 500)
    client.produce(kept, b"lasting")
    wait_for_point(broker)
    assert holds(folder, b"of a deleted topic") and holds(folder, b"of a deleted segment")
    client.delete_topic(doomed)
    client.alter_topic(trimmed, {"retention.ms": 0})
    Commands(broker)("expire", trimmed)
    wait_until(lambda: not holds(folder, b"of a deleted"))
    wait_until(lambda: len(files_in(folder, "points")) == 1)
    assert restore_json(url, folder.with_name("restored"))["records"] == 1


def test_erase_reaches_old_points_and_says_when_it_has_not(start_broker, url, folder, tmp_path):
    broker = start_broker(settings_for(url))
    client, run = broker.connect(), Commands(broker)
    topic, other = client.create_topic(1, {"cleanup.policy": "compact"}), client.create_topic()
    for version in (b"first", b"second"):
        client.produce(other, b"beside it")
        client.produce(topic, Record(b"alice", b"private " + version), Record(b"bob", version))
        wait_for_point(broker)
    run("compact", topic)  # so the first version is left only in the bucket
    run("erase", topic, "--key", "alice", "--yes")
    assert not holds(folder, b"private")
    assert restore_json(url, tmp_path / "restored")["records"] == 3

    folder.rename(away := tmp_path / "away")
    folder.touch()
    client.produce(other, b"more")
    assert "still in the bucket" in run("erase", topic, "-k", "bob", "-y", status=Exit.UNFINISHED)
    assert b"last point is" in Api(broker).send("GET", "/readyz").body
    client.produce(other, b"and Produce goes on")
    folder.unlink()
    away.rename(folder)
    wait_until(lambda: not holds(folder, b"second"))
    wait_until(lambda: Api(broker).send("GET", "/readyz").status == 200)


def test_erase_reaches_a_deleted_topic_of_the_same_name(start_broker, url, folder):
    broker = start_broker(settings_for(url, cordwood_bucket_interval_ms=10**6))
    client = broker.connect()
    topic, other = client.create_topic(), client.create_topic()
    wait_until(lambda: Api(broker).get("bucket")["last_point_ms"])
    client.produce(topic, Record(b"alice", b"private"))
    client.produce(other, b"most of the pack" * 100)
    client = broker.restart().connect()
    client.delete_topic(topic)
    client.create_topic(name=topic)
    assert holds(folder, b"private")
    Commands(broker)("erase", topic, "--key", "alice", "--yes")
    assert not holds(folder, b"private")


def test_a_broker_leaves_a_history_to_which_a_clone_writes(start_broker, url, folder, tmp_path):
    broker = start_broker(settings_for(url, cordwood_bucket_retention_ms=0))
    client, api = broker.connect(), Api(broker)
    client.produce(topic := client.create_topic(), b"before")
    wait_for_point(broker)
    shared, cluster_id = api.get("bucket")["history"], api.get("broker")["cluster_id"]
    clone = History(Bucket(url), cluster_id, shared, broker.node_id)
    clone.save(now_ms(), {}, [], (broker.node_id,))
    client.produce(topic, b"after")
    wait_until(lambda: api.get("bucket")["other_histories"] == [shared])
    wait_for_point(broker)
    assert (folder / str(clone.last)).exists()
    own = api.get("bucket")["history"]
    assert restore_json(url, tmp_path / "to", "--history", own)["records"] == 2


def test_a_restore_can_keep_what_is_left_of_a_damaged_bucket(start_broker, url, folder, tmp_path):
    broker = start_broker(settings_for(url))
    client = broker.connect()
    plain, tiered = client.create_topic(), client.create_topic(1, {"remote.storage.enable": True})
    client.produce(tiered, b"lost far")
    for value in (b"first", b"lost near", b"third", b"lost near"):
        wait_for_point(broker)
        client.produce(plain, value)
    broker.stop()
    shutil.rmtree(broker.data_dir)

    def lose(words):
        for pack in files_in(folder, "packs"):
            if words in pack.read_bytes():
                pack.unlink()

    lose(b"lost far")
    assert f"{tiered}-0" in restore(url, broker.data_dir, status=Exit.DAMAGED)
    lose(b"lost near")
    assert "--allow-damage" in restore(url, broker.data_dir, status=Exit.DAMAGED)
    damage = restore_json(url, broker.data_dir, "--allow-damage")["damage"]
    assert {each["file"].partition("/")[0] for each in damage} == {f"{plain}-0", f"{tiered}-0"}
    client = broker.start().connect()
    assert Api(broker).post("verify")["reasons"]
    assert client.produce(plain, b"next") == 4
    assert client.values(plain) == [b"first", b"third", b"next"]


def test_brokers_that_share_a_prefix_spare_each_other(start_broker, url, folder, tmp_path):
    settings = settings_for(url, cordwood_bucket_retention_ms=0)
    original, stranger = start_broker(settings), start_broker(settings)
    for broker in (original, stranger):
        broker.connect().create_topic(name="orders")
        broker.connect().produce("orders", b"one", b"two")
        wait_for_point(broker)
    histories = [Api(each).get("bucket")["history"] for each in (original, stranger)]
    original.stop()
    shutil.copytree(original.data_dir, tmp_path / "copied")
    restore(url, tmp_path / "restored", "--history", histories[0])
    packs = files_in(folder, "packs")
    for name in ("copied", "restored"):
        twin = start_broker(settings | {"log.dirs": tmp_path / name})
        wait_for_point(twin)
        assert files_in(folder, "packs") == packs  # it shares them
        refusal = Commands(twin)("erase", "orders", "-k", "any", "-y", status=Exit.UNFINISHED)
        assert histories[0] in refusal
        twin.connect().delete_topic("orders")
        wait_for_point(twin)
        Commands(twin)("erase", twin.connect().create_topic(), "-kx", "-y", status=Exit.UNFINISHED)
        twin.stop()
    for history in histories:
        assert restore_json(url, tmp_path / history, "--history", history)["records"] == 2


def test_damage_is_healed_on_the_disk_and_refused_in_the_bucket(start_broker, url, folder):
    broker = start_broker(settings_for(url))
    client, run = broker.connect(), Commands(broker)
    topic, values = client.create_topic(), [b"%d" % each * 100 for each in range(6)]
    for value in values:
        client.produce(topic, value)
        if value in values[1:4:2]:
            run("roll", topic)
    wait_for_point(broker)
    partition = broker.partition_dir(topic)
    whole = stored_bytes(partition)
    flip(segment_file(partition, 0), 100)
    segment_file(partition, 2).unlink()
    flip(segment_file(partition, 4), 7)
    assert Api(broker).post("verify")["reasons"] == []
    assert stored_bytes(partition) == whole and client.values(topic) == values
    assert len(broker.events("healed from the bucket")) == 3

    broker.stop()
    target = folder.with_name("restored")
    for file in (files_in(folder, "packs")[0], files_in(folder, "points")[-1]):
        content = file.read_bytes()
        flip(file, 20)
        assert f"{file.name} is damaged" in restore(url, target, status=Exit.DAMAGED)
        file.write_bytes(content)
        assert not target.exists()
    files_in(folder, "packs")[0].unlink()
    assert "is missing" in restore(url, target, status=Exit.DAMAGED)
    wait_for_point(broker.start())
    assert restore_json(url, target)["records"] == 6


def test_a_wrong_url_is_named(start_broker, tmp_path):
    with pytest.raises(StartFailed, match=r"cordwood\.bucket\.url .*s3://NAME/PREFIX"):
        start_broker({"cordwood.bucket.url": "/backups"})
    data = tmp_path.with_name(f"{tmp_path.name}-data")
    with pytest.raises(StartFailed, match="lies inside the data directory"):
        start_broker({"log.dirs": data, "cordwood.bucket.url": (data / "bucket").as_uri()})
    assert "s3://NAME/PREFIX" in restore("ftp://backups", tmp_path / "to", status=Exit.USAGE)
    assert "holds no backup" in restore(tmp_path.as_uri(), tmp_path.with_name("to"), status=1)
    assert "no such folder" in restore(f"{tmp_path.as_uri()}/a", tmp_path / "to", status=3)
    (tmp_path / "b/cluster/points").mkdir(parents=True)
    assert f"{tmp_path.as_uri()}/b" in restore(tmp_path / "b", tmp_path / "to", status=Exit.USAGE)
    assert "need a bucket" in restore(tmp_path, tmp_path / "to", "--at=1h", status=Exit.USAGE)
