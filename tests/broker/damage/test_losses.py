"""A loss stays in sight until it is accepted, and nothing wrong is served meanwhile."""

import os
import shutil

import pytest

from broker.damage.health import LOST
from harness.batches import Record, batch
from harness.brokers import Cordwood, StartFailed
from harness.segments import read_checkpoint, segment_file
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from tests.broker.admin.api import Api, commit
from tests.broker.cli.running import Commands
from tests.broker.damage.rig import SETTINGS, fill, flip, served, unwell


@pytest.fixture
def broker(tmp_path):
    with Cordwood(tmp_path, SETTINGS | {"cordwood.fsync": True}) as broker:
        yield broker
    assert "Traceback" not in broker.log_text()


def strict_health(broker, **options):
    return Commands(broker)("health", "--strict", "--admin", Api(broker).url, **options)


def damaged_partitions(broker):
    lines = Api(broker).send("GET", "/metrics").body.decode().splitlines()
    return float(dict(line.rsplit(" ", 1) for line in lines)["cordwood_damaged_partitions"])


def test_the_scrub_sets_damage_aside_and_the_loss_shows_until_it_is_accepted(broker):
    client, run = broker.connect(), Commands(broker)
    fill(broker, client, topic := client.create_topic())
    assert "no damage" in run("verify", "--online")
    path = segment_file(broker.partition_dir(topic), 8)
    flip(path, path.read_bytes().index(b"plain 1"))
    flip(segment_file(broker.partition_dir(topic), 0, ".index"), 11)
    lost = f"{topic}-0: offsets 8 to 9 are lost"
    assert lost in run("verify", "--online", status=5)
    assert broker.events("rebuilt index", file=str(segment_file(path.parent, 0)))
    assert client.offsets(topic)[:7] == [1, 2, 4, 6, 10, 12, 14]
    assert client.produce(topic, b"more") == 24

    broker.restart(kill=True)
    assert lost in strict_health(broker, status=1)
    assert lost in run("explain", topic)
    assert "offsets 8 to 9" in run("verify", broker.data_dir, status=5)
    assert damaged_partitions(broker) == 1
    assert [(each["first_offset"], each["end_offset"]) for each in unwell(broker)] == [(8, 10)]
    assert "--accept-loss" in run("repair", topic, "--partition", 0, status=2)
    assert "offsets 8 to 9" in run("repair", topic, "--partition", 0, "--accept-loss")
    broker.restart(kill=True)
    assert (strict_health(broker), damaged_partitions(broker)) == ("healthy\n", 0)
    run("verify", broker.data_dir)


def test_partitions_wait_for_a_directory_that_is_not_mounted(tmp_path):
    first, second, aside = (tmp_path / name for name in ("first", "second", "aside"))
    settings = SETTINGS | {"log.dirs": f"{first},{second}", "cordwood.admin.token": "secret"}
    with Cordwood(tmp_path, settings) as broker:
        client = broker.connect()
        topic = client.create_topic(partitions=2)
        for partition in (0, 1, 1):
            client.produce(topic, b"kept", partition=partition)
        broker.stop()
        second.rename(aside)
        for _ in range(2):
            client = broker.restart().connect()
            assert (
                client.try_produce(topic, batch(b"v"), 1).error_code
                == ErrorCode.KAFKA_STORAGE_ERROR
            )
        assert client.values(topic) == [b"kept"]
        assert broker.partition_dir(client.create_topic()).parent == first
        token = {"CORDWOOD_ADMIN_TOKEN": "secret"}
        assert f"{second}/{topic}-1 is gone" in strict_health(broker, status=1, env=token)
        assert strict_health(broker, status=1) == "unhealthy: folder_missing\n"
        assert "is gone" in Commands(broker)("explain", topic, "-p", 1, env=token)
        broker.stop()
        shutil.rmtree(second)
        aside.rename(second)
        assert broker.start().connect().values(topic, 1) == [b"kept"] * 2
        strict_health(broker)


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_a_folder_that_is_gone_for_good_comes_back_above_its_offsets(broker, kill):
    client = broker.connect()
    topic, deleted = client.create_topic(), client.create_topic()
    for name in (topic, deleted):
        client.produce(name, b"a", b"b")
    broker.restart().connect().produce(topic, b"c")
    broker.kill() if kill else broker.stop()
    for name in (topic, deleted):
        shutil.rmtree(broker.partition_dir(name))
    client = broker.start().connect()
    client.delete_topic(deleted)
    assert [(each["kind"], each["topic"]) for each in unwell(broker)] == [("folder_missing", topic)]
    Commands(broker)("repair", topic, "--partition", 0, "--accept-loss")
    assert client.produce(topic, b"d") == 3
    assert broker.restart(kill=True).connect().values(topic)[-1] == b"d"
    assert unwell(broker) == []


def test_a_coordinator_loads_no_damaged_offset(broker):
    client = broker.connect()
    topic = client.create_topic()
    for offset in (4000, 4710):
        commit(client, "group", topic, offset)
    commit(client, "other", topic, 1)
    broker.stop()
    path = segment_file(broker.partition_dir("__consumer_offsets"), 0)
    flip(path, path.read_bytes().index((4710).to_bytes(8)) + 5)
    client = broker.start().connect()
    assert [committed_offset(client, group, topic) for group in ("group", "other")] == [4000, 1]
    assert [each["topic"] for each in unwell(broker)] == ["__consumer_offsets"]


def test_a_backup_fails_rather_than_copy_damage(broker, tmp_path):
    client, run = broker.connect(), Commands(broker)
    fill(broker, client, topic := client.create_topic())
    flip(segment_file(broker.partition_dir(topic), 8), 70)
    run("backup", tmp_path / "backup", status=6)
    assert broker.events("backup not finished")[0]["cause"].endswith("is damaged at byte 0")


def test_a_lost_marker_is_replaced_by_what_is_known_of_its_transaction(broker):
    client = broker.connect()
    cases = [
        (known, commits) for known in ("index", "coordinator", "") for commits in (True, False)
    ]
    topics = {case: client.create_topic() for case in cases}
    for (known, commits), topic in topics.items():
        producer, api = Transactor(client).init(), Api(broker)
        producer.send(topic, b"in question")
        api.post(f"topics/{topic}/roll")
        producer.commit() if commits else producer.abort()
        Transactor(client).init().send(topic, b"aborted").abort()
        api.post(f"topics/{topic}/roll")
        if known != "coordinator":
            producer.send(topic, b"later").commit()
        client.produce(topic, b"last")
    broker.stop()
    for (known, _), topic in topics.items():
        path = segment_file(broker.partition_dir(topic), 1)
        path.unlink()
        if known != "index":
            os.unlink(path.with_suffix(".txnindex"))
    for _ in range(2):
        client = broker.restart(kill=True).connect()
        for (known, commits), topic in topics.items():
            expected = [b"in question"] * bool(known and commits)
            expected += [b"later"] * (known != "coordinator") + [b"last"]
            wait_until(lambda: client.end_offset(topic, isolation_level=1) > 4)  # noqa: B023
            assert [record.value for record in read_committed(client, topic)] == expected
            (reason,) = (each["text"] for each in unwell(broker) if each["topic"] == topic)
            assert ("lost its outcome, and was aborted" in reason) == (not known)


def test_files_that_go_while_the_broker_runs_are_noticed(broker):
    client = broker.connect()
    fill(broker, client, topic := client.create_topic())
    before = served(client, topic)
    os.truncate(segment_file(broker.partition_dir(topic), 8, ".txnindex"), 0)
    assert "has been repaired" in Commands(broker)("verify", "--online", status=5)
    assert (served(client, topic), unwell(broker)) == (before, [])
    segment_file(broker.partition_dir(topic), 8).unlink()
    assert "offsets 8 to 15 are lost" in Commands(broker)("verify", "--online", status=5)


def test_a_damaged_journal_shows_until_that_is_accepted(broker):
    client = broker.connect()
    topic = client.create_topic()
    for value in (b"first", b"second"):
        client.produce(topic, value)
    broker.kill()
    (journal,) = broker.data_dir.glob("*.journal")
    flip(journal, journal.read_bytes().index(b"first"))
    broker.start().restart()
    assert "journal was damaged" in strict_health(broker, status=1)
    Commands(broker)("repair", "--journal", "--accept-loss")
    strict_health(broker.restart())


def test_a_start_without_its_metadata_is_refused_even_with_no_topics(broker):
    broker.stop()
    (broker.data_dir / "metadata.sqlite3").unlink()
    with pytest.raises(StartFailed, match=r"metadata\.sqlite3 is missing"):
        broker.start()


def test_a_transaction_index_that_no_manifest_vouches_for_is_checked_against_the_log(broker):
    client = broker.connect()
    fill(broker, client, topic := client.create_topic())
    before = served(client, topic)
    broker.stop()
    (broker.partition_dir(topic) / "manifest").unlink()  # as in data of format 1
    segment_file(broker.partition_dir(topic), 8, ".txnindex").unlink()
    assert "lacks the abort" in Commands(broker)("verify", broker.data_dir, status=5)
    assert served(broker.start().connect(), topic) == before


def test_a_folder_that_is_moved_after_a_crash_waits_to_be_with_its_journal_again(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    with Cordwood(tmp_path, {"log.dirs": f"{first},{second}", "cordwood.fsync": True}) as broker:
        client = broker.connect()
        client.produce(topic := client.create_topic(), b"only in the journal")
        broker.kill()
        segment_file(home := first / f"{topic}-0", 0).write_bytes(b"")
        away = home.rename(second / home.name)
        client = broker.start().connect()
        assert client.try_fetch(topic, 0).error_code == ErrorCode.KAFKA_STORAGE_ERROR
        assert f"in the journal of {first}" in unwell(broker)[0]["text"]
        broker.stop()
        away.rename(home)
        broker.start().stop()
        home.rename(away)
        assert broker.start().connect().values(topic) == [b"only in the journal"]
        assert unwell(broker) == []


@pytest.mark.parametrize("is_on_record", [False, True])
def test_damage_to_the_journals_last_frame_is_not_passed_over(tmp_path, is_on_record):
    interval = {"replica.high.watermark.checkpoint.interval.ms": 20 if is_on_record else 10**6}
    with Cordwood(tmp_path, SETTINGS | interval | {"cordwood.fsync": True}) as broker:
        client = broker.connect()
        topic = client.create_topic()
        for value in (b"first", b"second"):
            client.produce(topic, value)
        watermarks = broker.data_dir / "replication-offset-checkpoint"
        if is_on_record:
            wait_until(lambda: read_checkpoint(watermarks).get((topic, 0)) == 2)
        broker.kill()
        segment_file(broker.partition_dir(topic), 0).write_bytes(b"")
        (journal,) = broker.data_dir.glob("*.journal")
        flip(journal, journal.read_bytes().index(b"second"))
        assert broker.start().events("ignored torn journal frame")
        lost = [(each["first_offset"], each["end_offset"]) for each in unwell(broker)]
        assert lost == [(1, 2)] * is_on_record


def test_neither_erase_nor_the_http_api_passes_damage_on(broker):
    client, api = broker.connect(), Api(broker)
    read, erased = client.create_topic(), client.create_topic()
    for topic in (read, erased):
        client.produce(topic, Record(b"kept", b"sound"), Record(b"doomed", b"v"))
        api.post(f"topics/{topic}/roll")
        path = segment_file(broker.partition_dir(topic), 0)
        flip(path, path.read_bytes().index(b"sound"))
    answer = api.send("GET", f"/api/v1/topics/{read}/partitions/0/records")
    assert b"damaged" in answer.body and b"round" not in answer.body
    api.send("POST", f"/api/v1/topics/{erased}/erase", {"key": "doomed"})
    for topic in (read, erased):
        wait_until(lambda: (LOST, topic) in [(r["kind"], r["topic"]) for r in unwell(broker)])  # noqa: B023
        client.produce(topic, b"later")
        assert client.values(topic) == [b"later"]
