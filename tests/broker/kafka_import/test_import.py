"""`cordwood import`, on directories that are made here."""

import asyncio
import json
import os
import shutil

import pytest
from click.testing import CliRunner

from broker.cli.commands.kafka_import import command
from broker.kafka_import import records
from broker.metadata.sqlite import FILE_NAME, SqliteStore
from broker.metadata.topics import TOPICS
from harness.brokers import StartFailed
from harness.quotas import quotas
from protocol.uuids import random_uuid
from storage.directory.layout import DirectoryRefused, inspect_directory
from storage.fs.platform import try_lock
from tests.blackbox.groups.test_settings import GROUP, OWN, SESSION
from tests.blackbox.test_configs import settled
from tests.broker.kafka_import.kafka_files import (
    BROKER,
    CLUSTER_ID,
    TOPIC,
    KafkaFiles,
    digest,
    printed_command,
)

pytestmark = pytest.mark.cordwood_only("our command")


@pytest.fixture
def kafka(tmp_path):
    return KafkaFiles(tmp_path / "kafka's data")


@pytest.fixture
def target(tmp_path):
    return tmp_path / "target"


def run(*args, status=0):
    result = CliRunner().invoke(
        command, list(map(str, args)), env={"CORDWOOD_FROM_ENV": None}, catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result.output


def topics_in(directory):
    async def read():
        store = SqliteStore(directory / FILE_NAME)
        rows = await store.list(TOPICS.key(""))
        await store.close()
        return {topic.name: topic for topic in map(TOPICS.decode, rows.changes.values())}

    return asyncio.run(read())


def test_the_printed_command_makes_a_directory_that_serves(kafka, start_broker):
    topic_id = kafka.add_topic("users", [b"a", b"b", b"c"], leader_epoch=4)
    kafka.append(
        records.PartitionChangeRecord(0, topic_id, leader=-1),
        records.ProducerIdsRecord(1, 1, 3000),
    )
    (kafka.path / "log-start-offset-checkpoint").write_text("0\n1\nusers 0 1\n")
    before = digest(kafka.path)
    settings = {"log.dirs": kafka.path, "process.roles": "broker", "log.cleanup.policy": "compact"}
    broker = start_broker(settings, started=False)
    with pytest.raises(StartFailed) as failure:
        broker.start()

    facts = json.loads(run(*printed_command(failure.value.output)[1:], "--json"))

    assert facts["added_settings"] == {"users": {"cleanup.policy": "compact"}}
    broker.settings["log.dirs"] = facts["directory"]
    client = broker.start().connect()
    (topic,) = (metadata := client.metadata(["users"])).topics
    assert (metadata.cluster_id, topic.topic_id) == (CLUSTER_ID, topic_id)
    assert topic.partitions[0].leader_epoch == 6
    assert client.values("users") == [b"b", b"c"]
    assert client.new_producer_id() == 3000
    assert digest(kafka.path) == before


def test_quotas_and_group_settings_come_over(kafka, target, start_broker):
    def quota(kind, name, key, **fields):
        return records.ClientQuotaRecord([records.EntityData(kind, name)], key, 5, **fields)

    kafka.append(
        quota("user", None, "producer_byte_rate"),
        quota("user", "gone", "request_percentage"),
        quota("user", "gone", "request_percentage", remove=True),
        quota("ip", "a-host-name", "connection_creation_rate"),
        records.ConfigRecord(GROUP, "billing", SESSION, "90000"),  # above our bound
        records.ConfigRecord(GROUP, "billing", "streams.num.standby.replicas", "1"),
    )
    said = run(kafka.path, "--to", target)
    assert "a-host-name" in said and "streams.num.standby.replicas of group billing" in said
    client = start_broker({"log.dirs": target}).connect()
    assert quotas(client) == [({"user": None}, {"producer_byte_rate": 5})]
    settled(client, GROUP, "billing", SESSION, "60000", OWN)


def test_only_what_took_effect_is_imported(kafka, target):
    kafka.add_topic("replaced-by-the-snapshot")
    kept = random_uuid()
    kafka.snapshot(
        records.RegisterBrokerRecord(1),
        records.TopicRecord("kept", kept),
        records.PartitionRecord(0, kept, [1]),
    )
    (kafka.path / "kept-0").mkdir()
    kafka.append(records.RemoveTopicRecord(kafka.add_topic("reused", config={"segment.ms": "5"})))
    reused = kafka.add_topic("reused")
    for key, ending in (
        ("flush.ms", [records.EndTransactionRecord()]),
        ("flush.messages", [records.AbortTransactionRecord()]),
        ("segment.ms", []),
    ):
        kafka.append(records.BeginTransactionRecord())
        kafka.append(records.ConfigRecord(TOPIC, "kept", key, "7"), *ending)
    with kafka.metadata_log.open("ab") as file:
        file.write(kafka.metadata_log.read_bytes()[:70])  # torn

    said = run(kafka.path, "--to", target, "--config", os.devnull, "--node-id", 5)

    topics = topics_in(target)
    assert {name: (topic.id, topic.config) for name, topic in topics.items()} == {
        "kept": (kept, {"flush.ms": "7"}),
        "reused": (reused, {}),
    }
    assert topics["kept"].partitions[0].replicas == (5,) and "node.id=5" in said
    assert "replaced-by-the-snapshot-0" in said


def test_without_kafkas_settings_nothing_can_expire_that_kafka_might_have_kept(kafka, tmp_path):
    kafka.add_topic("plain")
    kafka.add_topic("cleaned")
    kafka.add_topic("limited", config={"retention.ms": "5"})
    kafka.add_topic("deleting", config={"cleanup.policy": "delete"})
    kafka.add_topic("compacting", config={"cleanup.policy": "compact"})
    kafka.add_topic("stated", config={"cleanup.policy": "delete", "retention.ms": "5"})
    (kafka.path / "cleaner-offset-checkpoint").write_text("0\n1\ncleaned 0 0\n")

    def added(name, *options):
        facts = json.loads(run(kafka.path, "--to", tmp_path / name, "--json", *options))
        return facts["added_settings"]

    assert added("blind") == {
        "plain": {"retention.ms": "-1"},
        "cleaned": {"cleanup.policy": "compact"},
        "limited": {"cleanup.policy": ""},
        "deleting": {"retention.ms": "-1"},
    }
    (file := tmp_path / "server.properties").write_text("log.retention.hours=1000\n")
    longer = {"retention.ms": "3600000000"}
    names = ("plain", "cleaned", "deleting", "compacting")
    assert added("informed", "--config", file) == dict.fromkeys(names, longer)
    kafka.append(
        records.ConfigRecord(BROKER, "", "log.cleanup.policy", "delete"),
        records.ConfigRecord(BROKER, "1", "log.retention.ms", "9"),
    )
    assert added("live") == added("live and informed", "--config", file) == {}


def flip_a_byte(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0x40
    path.write_bytes(data)


def another_log_dir(kafka):
    kafka.append(records.RegisterBrokerRecord(1, log_dirs=[random_uuid()]))
    shutil.rmtree(kafka.path / "t-0")


FLAWS = {
    "several nodes (1, 2)": lambda kafka: kafka.append(records.RegisterBrokerRecord(2)),
    "ZooKeeper": lambda k: (k.path / "meta.properties").write_text("version=0\nbroker.id=1\n"),
    "no meta.properties": lambda kafka: (kafka.path / "meta.properties").unlink(),
    "metadata.log.dir": lambda kafka: shutil.rmtree(kafka.metadata_log.parent),
    "all of Kafka's log.dirs": another_log_dir,
    "damaged at byte 0": lambda kafka: flip_a_byte(kafka.metadata_log, 9),
    "are missing": lambda k: k.metadata_log.rename(k.metadata_log.with_stem(f"{9:020}")),
    "cut short": lambda kafka: os.truncate(kafka.snapshot(records.EndTransactionRecord()), 80),
    "no record type 99": lambda kafka: kafka.append(b"\1\x63\0\0"),
    "Kafka 0.10": lambda kafka: (kafka.path / f"t-0/{0:020}.log").write_bytes(b"\1" * 40),
    "tiered storage": lambda kafka: kafka.add_topic("r", config={"remote.storage.enable": "true"}),
    "name is invalid": lambda kafka: kafka.append(records.TopicRecord("../x", random_uuid())),
}


@pytest.mark.parametrize("cause", FLAWS)
def test_a_source_that_cannot_be_imported_whole_is_refused(kafka, target, cause):
    kafka.add_topic("t", [b"x"])
    FLAWS[cause](kafka)
    (line,) = run(kafka.path, "--to", target, status=1).splitlines()
    assert cause in line and not target.exists()


def test_a_running_kafka_and_a_taken_target_are_refused(kafka, target):
    with (kafka.path / ".lock").open("w") as lock:
        assert try_lock(lock.fileno())
        assert "stop Kafka" in run(kafka.path, "--to", target, status=1)
    run(kafka.path, "--to", target)
    before = digest(kafka.path, target)
    assert "not empty" in run(kafka.path, "--to", target, status=1)
    assert "inside" in run(kafka.path, "--to", kafka.path / "new", status=1)
    assert "cordwood already" in run(target, "--to", target.with_name("new"), status=1)
    assert digest(kafka.path, target) == before


def test_a_kafka_that_starts_meanwhile_voids_the_copy(kafka, target, monkeypatch):
    kafka.add_topic("t", [b"x"])
    os.utime(kafka.path, (0, 0))
    copy = shutil.copyfile
    monkeypatch.setattr(
        shutil, "copyfile", lambda *paths: (kafka.path / ".lock").touch() or copy(*paths)
    )
    assert "keep Kafka stopped" in run(kafka.path, "--to", target, status=1)
    assert not target.exists()


def test_what_a_killed_import_leaves_does_not_start_and_can_be_imported_over(
    kafka, target, tmp_path, monkeypatch
):
    kafka.add_topic("t", [b"x"])
    remains = []

    def keep_what_a_kill_would_leave(_):
        remains.append(shutil.copytree(target, tmp_path / f"killed-{len(remains)}"))

    with monkeypatch.context() as patch:
        patch.setattr("storage.fs.platform.sync_data", keep_what_a_kill_would_leave)
        run(kafka.path, "--to", target)

    monkeypatch.setattr("storage.fs.platform.sync_data", lambda _: None)
    begun = remains[1:]  # before the first sync, the directory is as good as empty
    assert any((each / FILE_NAME).exists() for each in begun)
    for each in begun:
        with pytest.raises(DirectoryRefused, match="has not finished"):
            inspect_directory(str(each))
    for each in (remains[0], remains[-1]):
        run(kafka.path, "--to", each)
        assert inspect_directory(str(each)) == inspect_directory(str(target))
