"""The journal is a second copy of records: what is removed stays removed, and what is not stays."""

import os
import shutil
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.batches import Record, now_ms
from harness.client import succeeded
from harness.segments import stored_bytes
from tests.broker.cli.running import Commands
from tests.storage.journal.rig import journal_paths
from tests.storage.rig import files_under

pytestmark = pytest.mark.cordwood_only("Kafka has no journal")


def files_with(broker, content):
    return {path.suffix for path, data in files_under(broker.data_dir).items() if content in data}


def test_erased_bytes_are_in_no_file(start_broker):
    broker = start_broker()
    client = broker.connect()
    topic = client.create_topic()
    client.produce(topic, Record(b"alice", b"a secret"), Record(b"bob", b"kept"))
    assert files_with(broker, b"a secret") == {".log", ".journal"}
    Commands(broker)("erase", topic, "--key", "alice", "--yes")
    assert not files_with(broker, b"a secret")
    assert broker.restart(kill=True).connect().values(topic) == [b"kept"]


def test_replay_brings_back_nothing_that_was_removed(start_broker):
    broker = start_broker({"log.cleaner.backoff.ms": 3_600_000})
    run, client = Commands(broker), broker.connect()
    client.create_topic(name="expired")
    client.create_topic(config={"cleanup.policy": "compact"}, name="compacted")
    client.create_topic(name="trimmed")

    def expire():
        client.produce("expired", b"gone", timestamp=now_ms() - 7_200_000)
        client.alter_topic("expired", {"retention.ms": 3_600_000})
        run("expire", "expired")
        client.produce("expired", b"kept")

    def compact():
        for value in (b"gone", b"kept"):
            client.produce("compacted", Record(b"key", value))
        run("roll", "compacted")
        run("compact", "compacted")

    def trim():
        for value in (b"gone", b"kept"):
            client.produce("trimmed", value)
        succeeded(client.try_delete_records("trimmed", 1))

    def renew():
        for value in (b"gone", b"gone too"):
            client.produce("expired", value)
        client.delete_topic("expired")
        client.produce(client.create_topic(name="expired"), b"kept")

    for topic, remove in [
        ("expired", expire),
        ("compacted", compact),
        ("trimmed", trim),
        ("expired", renew),
    ]:
        remove()
        stored = stored_bytes(broker.partition_dir(topic))
        client = broker.restart(kill=True).connect()
        assert client.values(topic) == [b"kept"]
        assert stored_bytes(broker.partition_dir(topic)) == stored


def test_each_directory_has_a_journal_until_a_clean_stop(start_broker, tmp_path):
    broker = start_broker({"log.dirs": f"{tmp_path / 'one'},{tmp_path / 'two'}"})
    client = broker.connect()
    topic = client.create_topic(4)
    for index in range(4):
        client.produce(topic, b"%d" % index, partition=index)
    folders = [broker.partition_dir(topic, index) for index in range(4)]
    assert all(map(journal_paths, broker.data_dirs))
    broker.kill()
    for folder in folders[1:]:  # as a power cut may, since none of them was synced
        shutil.rmtree(folder)
    os.truncate(next(folders[0].glob("*.log")), 0)

    client = broker.start().connect()
    assert [broker.partition_dir(topic, index) for index in range(4)] == folders
    for index in range(4):
        client.produce(topic, b"later", partition=index)
    broker.stop()
    assert not any(map(journal_paths, broker.data_dirs))
    client = broker.start().connect()
    assert [client.values(topic, n) for n in range(4)] == [[b"%d" % n, b"later"] for n in range(4)]


def test_a_backup_needs_no_journal_and_metrics_count_the_syncs(start_broker, tmp_path):
    broker = start_broker()
    client = broker.connect()
    topic = client.create_topic()
    for value in (b"a", b"b", b"c"):
        client.produce(topic, value)
    with urlopen(f"http://{broker.settings['cordwood.admin.listener']}/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    samples = {sample.name: sample for family in families for sample in family.samples}
    for name in ("sync_duration_seconds_count", "sync_batches_count", "sync_batches_sum"):
        sample = samples[f"cordwood_{name}"]
        assert (sample.labels, sample.value) == ({"directory": str(broker.data_dir)}, 3)
    assert samples["cordwood_sync_duration_seconds_sum"].value > 0

    Commands(broker)("backup", tmp_path / "copy")
    assert journal_paths(broker.data_dir) and not journal_paths(tmp_path / "copy")
    assert start_broker({"log.dirs": tmp_path / "copy"}).connect().values(topic) == [
        b"a",
        b"b",
        b"c",
    ]
