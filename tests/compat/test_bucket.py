"""Backup to a real S3 server, under the fault workload, and from a cluster."""

import random
import shutil
import signal
import time
from dataclasses import replace

import pytest

from broker.cli.output import Exit, time_text
from broker.runtime.workers import GENERAL_THREADS
from harness import s3
from harness.batches import Record
from harness.cluster import running_cluster
from harness.processes import LOOPBACK
from harness.segments import stored_bytes
from harness.share import QUICK_SHARE_GROUPS, ShareMember, new_share_group
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from harness.workload import checks, faults
from harness.workload.history import COMPACTED, COPIES, KEPT, History, Outcome
from harness.workload.logs import consumed_logs
from harness.workload.running import BROKER_SETTINGS, PLACES, Workload, chosen_seed
from protocol.errors import ErrorCode
from protocol.messages import describe_share_group_offsets as share_offsets
from protocol.messages.find_coordinator import FindCoordinatorRequest
from storage.remote.bucket import Bucket
from storage.remote.errors import BucketError
from tests.blackbox.test_restore import restore
from tests.broker.admin.api import Api
from tests.broker.bucket.backing_up import (
    TIERED,
    files_in,
    holds,
    restore_json,
    settings_for,
    tier_all,
    wait_for_point,
)
from tests.broker.cli.running import Commands

pytestmark = pytest.mark.cordwood_only("our own feature")

FEW_PARTITIONS = {"offsets_topic_num_partitions": 3, "transaction_state_log_num_partitions": 3}
TWO = {
    "min.insync.replicas": 1,
    "default.replication.factor": 2,
    "offsets.topic.replication.factor": 2,
    "transaction.state.log.replication.factor": 2,
    "transaction.state.log.min.isr": 1,
}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    if not s3.minio_program():
        pytest.skip("needs MinIO")
    with s3.running_minio(tmp_path_factory.mktemp("minio")) as port:
        yield port


@pytest.fixture
def link(minio):
    with s3.Link(minio) as link, s3.pointed_at(link.port):
        yield link


def test_a_bad_link_delays_points_and_nothing_else(start_broker, link, tmp_path):
    url = f"s3://{s3.BUCKET}/bad/link"
    broker = start_broker(settings_for(url))
    client, api, values = broker.connect(), Api(broker), []
    topic = client.create_topic()
    wait_for_point(broker)

    def is_behind():
        values.append(b"%d" % len(values) * 1000)
        client.produce(topic, values[-1])
        return link.spoilt and api.get("bucket")["late"]

    for fault in ("fail", "stall", "cut"):
        with link.spoil(fault):
            wait_until(is_behind)
            assert b"last point is" in api.send("GET", "/readyz").body
        wait_for_point(broker)
    with link.spoil("cut"):
        assert "Nothing was restored" in restore(url, tmp_path / "to", status=Exit.UNREACHABLE)
    with link.spoil("stall"):
        client.produce(topic, b"after the last point")
        assert broker.stop() == 0
    shutil.rmtree(broker.data_dir)
    restore(url, broker.data_dir)
    assert broker.start().connect().values(topic)[: len(values)] == values


def test_a_wrong_variable_is_explained(link):
    for variable, value, words in (
        ("AWS_SECRET_ACCESS_KEY", "wrong", r"signing method \(SignatureDoesNotMatch\)$"),
        ("AWS_ACCESS_KEY_ID", "pasted\n", "a credential is malformed"),
        ("AWS_ENDPOINT_URL", f"{LOOPBACK}:{link.port}", "the endpoint or"),
        ("AWS_ALLOW_HTTP", "false", "needs AWS_ALLOW_HTTP=true"),
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(variable, value)
            with pytest.raises(BucketError, match=words):
                Bucket(f"s3://{s3.BUCKET}/wrong").folders()


def test_tiered_reads_outlast_a_bad_link(start_broker, link):
    broker = start_broker(settings_for(f"s3://{s3.BUCKET}/tiered"))
    client, values = broker.connect(), [bytes([number]) * 50_000 for number in range(3)]
    topic, other = client.create_topic(1, TIERED), client.create_topic()
    for value in values:
        client.produce(topic, value)
        tier_all(broker, topic)
    client.produce(other, b"local")
    for offset, fault in enumerate(("fail", "stall", "cut")):
        with link.spoil(fault):
            answer = client.try_fetch(topic, offset)
            assert not answer.records and answer.error_code in (0, ErrorCode.KAFKA_STORAGE_ERROR)
            assert client.values(other) == [b"local"]
        wait_until(lambda offset=offset: client.try_fetch(topic, offset).records)
    assert client.values(topic) == values


def test_a_queue_that_waits_for_the_bucket_holds_up_nobody_else(start_broker, link):
    broker = start_broker(settings_for(f"s3://{s3.BUCKET}/queue") | QUICK_SHARE_GROUPS)
    client, asker = broker.connect(), broker.connect()
    topic, group = client.create_topic(GENERAL_THREADS, TIERED), new_share_group(client)
    for index in range(GENERAL_THREADS):
        client.produce(topic, b"job", partition=index)
    Commands(broker)("roll", topic)
    wait_until(lambda: not Api(broker).get(f"topics/{topic}")["local_size"], "tiering")
    ShareMember(client, group, topic).join()
    wait_for_point(broker)
    with link.spoil("stall"):
        # The age of each partition's oldest record is in the bucket.
        wanted = share_offsets.DescribeShareGroupOffsetsRequestGroup(group, None)
        asker.send(share_offsets.DescribeShareGroupOffsetsRequest([wanted], detailed=True))
        wait_until(lambda: link.spoilt >= GENERAL_THREADS)
        client.produce(other := client.create_topic(), b"local")
        assert client.values(other) == [b"local"]
    (described,) = asker.receive().groups[0].topics
    # Had the others got through only when the bucket timed out, these would be unknown.
    assert [each.waiting for each in described.partitions] == [1] * GENERAL_THREADS


def transactor_at(broker):
    """One that this broker coordinates."""
    client = broker.connect()
    while True:
        request = FindCoordinatorRequest(key=(found := Transactor(client)).name, key_type=1)
        if client.call(request, 3).node_id == broker.node_id:
            return found


def test_a_new_replica_serves_tiered_history_that_it_never_copied(start_broker, tmp_path):
    settings = settings_for((tmp_path / "bucket").as_uri(), cordwood_bucket_interval_ms=200)
    with running_cluster(start_broker, tmp_path, 2, settings | TWO, cuttable=False) as cluster:
        topic, (first, second) = (
            cluster.create_topic([1, 2], config=TIERED),
            cluster.brokers.values(),
        )
        client = first.connect()
        sent = {"producer_id": client.new_producer_id(), "producer_epoch": 0, "base_sequence": 0}
        client.produce(topic, b"once", **sent)
        transactor_at(first).init().send(topic, b"aborted").abort().send(topic, b"kept").commit()
        cluster.wait_for_agreement(topic)
        for broker in (first, second):
            tier_all(broker, topic)
        cluster.wipe(2)
        cluster.wait_for(topic, in_sync={1})
        cluster.start(2)
        client.produce(topic, b"later")
        cluster.wait_for(topic, in_sync={1, 2})
        assert second.events("log begun from the bucket")
        assert b"kept" not in stored_bytes(second.partition_dir(topic))
        first.stop()
        cluster.wait_for(topic, leader=2)
        client = second.restart().connect()
        client.wait_for_leaders(topic)
        assert client.produce(topic, b"once", **sent) == 0
        assert [each.value for each in read_committed(client, topic)] == [
            b"once",
            b"kept",
            b"later",
        ]


def test_an_erase_waits_for_an_offline_replica_and_holds_up_no_tiering(start_broker, tmp_path):
    settings = settings_for(
        (folder := tmp_path / "bucket").as_uri(), cordwood_bucket_interval_ms=100
    )
    with running_cluster(start_broker, tmp_path, 3, settings | TWO, cuttable=False) as cluster:
        first, second, third = cluster.brokers.values()
        users, events = cluster.create_topic([1, 3]), cluster.create_topic([1, 2], config=TIERED)
        (client := first.connect()).produce(users, Record(b"alice", b"private"))
        wait_for_point(third)
        folder.rename(away := tmp_path / "away")
        folder.touch()
        Commands(first)("erase", users, "-k", "alice", "-y", status=Exit.UNFINISHED)
        third.stop()
        folder.unlink()
        away.rename(folder)
        client.produce(events, b"while a purge is owed")
        tier_all(second, events)

        (unreadable := third.partition_dir(users) / f"{9:020}.remote").touch()
        cluster.start(3)
        wait_until(lambda: "replica is offline" in (Api(third).get("bucket")["problem"] or ""))
        unreadable.unlink()
        third.restart()
        wait_until(lambda: not holds(folder, b"private"))


def promised_now(workload):
    return {each.id for each in list(workload.history.writes) if each.outcome is Outcome.PROMISED}


def check_restored(brokers, workload, promised):
    """The usual checks, for which only what was acknowledged before a point is a promise."""
    client = brokers[0].connect()
    for name in ("transactional-1", "transactional-2", "copier"):
        Transactor(client, name).init()  # which ends what the point left open
    writes = [
        each
        if each.id in promised or each.outcome is Outcome.ABORTED
        else replace(each, outcome=Outcome.UNKNOWN)
        for each in workload.history.writes
    ]
    logs = consumed_logs(",".join(each.bootstrap for each in brokers), PLACES)
    found = checks.violations(History(writes, logs=logs))
    found.pop("miscopied", None)  # the copier was under way, so it is checked against its commits
    found.pop("misqueued", None)  # and so was the share group
    assert not found
    for place in PLACES:
        end = client.end_offset(*place)
        for group in ("classic", "consumer"):
            assert committed_offset(client, group, *place) <= end
        if place.topic == KEPT:
            offset = committed_offset(client, "copier", *place)
            copied = [each.id for each in logs[place].entries if each.offset < offset]
            assert [each.id for each in logs[place._replace(topic=COPIES)].entries] == copied
            assert 0 < offset <= end


def lose_everything(brokers, folder, start):
    """Runs the workload, and gives it with what a point had promised when all brokers died."""
    dice = random.Random(seed := chosen_seed())
    with Workload(brokers, seed) as workload:
        workload.wait_for_progress()
        brokers[0].connect().alter_topic(KEPT, TIERED | {"segment.ms": 500})
        brokers[0].connect().alter_topic(COMPACTED, TIERED)
        for _ in range(2):
            workload.wait_for_progress()
            dice.choice(brokers).kill()
            start()
        workload.wait_for_progress()
        promised = promised_now(workload)
        wait_for_point(brokers[0])
        time.sleep(dice.uniform(0, 1))
        for broker in brokers:
            broker.kill()
        shutil.copytree(folder, folder.with_name("left"))
        start()  # so that the clients can finish, and read across both tiers
        workload.check(disks=False)
    assert workload.count("segment tiered") > 10
    for broker in brokers:
        broker.stop(signal.SIGKILL)
        shutil.rmtree(broker.data_dir)
    shutil.rmtree(folder)
    folder.with_name("left").rename(folder)
    return workload, promised


@pytest.mark.long
def test_a_single_node_under_the_fault_workload(start_broker, tmp_path):
    url = (folder := tmp_path / "bucket").as_uri()
    settings = settings_for(url, cordwood_bucket_retention_ms=1000, **FEW_PARTITIONS)
    broker = start_broker(BROKER_SETTINGS | settings)
    workload, promised = lose_everything([broker], folder, broker.start)
    restore(url, broker.data_dir)
    check_restored([broker.start()], workload, promised)


@pytest.mark.long
def test_a_cluster_under_the_fault_workload(start_broker, tmp_path):
    url = (folder := tmp_path / "bucket").as_uri()
    settings = settings_for(url, cordwood_bucket_interval_ms=200, **FEW_PARTITIONS)
    with running_cluster(start_broker, tmp_path, 3, faults.CLUSTER_SETTINGS | settings) as cluster:
        workload, promised = lose_everything([*cluster.brokers.values()], folder, cluster.start)
    options = ["--download-all"]
    for number in range(5):
        point_ms = restore_json(url, alone := tmp_path / f"alone-{number}", *options)["point_ms"]
        with start_broker({"log.dirs": alone}, started=False) as broker:
            check_restored([broker], workload, promised)
        # Earlier points promise less, but must be as consistent.
        options[1:], promised = ["--at", time_text(point_ms - 1)], set()


def test_a_cluster_keeps_one_copy_and_comes_back_on_an_empty_etcd(start_broker, tmp_path):
    url = (folder := tmp_path / "bucket").as_uri()
    settings = settings_for(url, cordwood_bucket_interval_ms=200)
    with running_cluster(start_broker, tmp_path, 3, settings, cuttable=False) as cluster:
        topic, values = (
            cluster.create_topic([1, 2], [2, 3], config={"min.insync.replicas": 1}),
            [b"a" * 5000, b"b" * 5000],
        )
        first, second, third = cluster.brokers.values()
        first.connect().produce(topic, values[0])
        second.connect().produce(topic, Record(b"alice", b"private"), b"public", partition=1)
        wait_for_point(first)
        first.stop()
        cluster.wait_for(topic, leader=2)
        second.connect().produce(topic, values[1])
        wait_for_point(second)
        cluster.start()
        cluster.wait_for(topic, in_sync={1, 2})
        assert sum(each.stat().st_size for each in files_in(folder, "packs")) < 11_000
        Commands(second)("erase", topic, "--key", "alice", "--yes")
        assert not holds(folder, b"private")

        for node in cluster.brokers:
            cluster.wipe(node)
        for node, broker in cluster.brokers.items():
            restore(url, broker.data_dir, "--node", str(node))
            broker.settings["cordwood.etcd.prefix"] = "/empty/"
            endpoints = broker.settings["cordwood.etcd.endpoints"]
            overrides = {"node.id": node, "log.dirs": broker.data_dir}
            overrides |= {"cordwood.etcd.endpoints": endpoints, "cordwood.etcd.prefix": "/empty/"}
            options = [f"--override={key}={value}" for key, value in overrides.items()]
            Commands(broker)("cluster", "recover", *options)
        assert not first.partition_dir(topic, 1).exists()
        cluster.start()
        leader = cluster.wait_for(topic, in_sync={1, 2}).leader_id
        assert cluster.brokers[leader].connect().values(topic) == values
        leader = cluster.wait_for(topic, 1, in_sync={2, 3}).leader_id
        assert cluster.brokers[leader].connect().values(topic, 1) == [b"public"]
        wait_for_point(third)
