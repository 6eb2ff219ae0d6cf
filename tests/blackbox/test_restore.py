"""`cordwood restore`, and the broker that starts from its result."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from broker.cli.main import cordwood
from broker.cli.output import Exit
from harness.client import succeeded
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.offset_for_leader_epoch import (
    OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition,
    OffsetForLeaderTopic,
)
from tests.broker.admin.api import Api
from tests.broker.cli.running import Commands
from tests.storage.rig import files_under

pytestmark = pytest.mark.cordwood_only("our own command")

# As release 0.1.0 sent it. `users` is compact,delete, with three values of one key from 2020, and
# `readers` has got to offset 2 of it. `ledger` holds an aborted and a committed transaction.
RELEASED = Path(__file__).parent / "samples" / "backup-0.1.0.tar.gz"
FIRST_LOG = f"users-0/{0:020}.log"
DAY = 86_400_000


def restore(source, directory, *options, status=0):
    arguments = ["restore", str(source), "--to", str(directory), *options]
    result = CliRunner().invoke(cordwood, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def backup(tmp_path):
    """As `cordwood backup` wrote it."""
    shutil.unpack_archive(RELEASED, tmp_path / "backup")
    return tmp_path / "backup"


def leader_epoch(client, topic):
    return client.metadata([topic]).topics[0].partitions[0].leader_epoch


def test_an_old_backup_loses_nothing_until_cleanup_is_resumed(start_broker, backup, tmp_path):
    before = files_under(backup)
    assert "cordwood cleanup resume" in restore(backup, tmp_path / "restored")
    assert files_under(backup) == before
    broker = start_broker({"log.dirs": tmp_path / "restored", "cordwood.testing": True}).restart()
    client, run = broker.connect(), Commands(broker)
    assert len(broker.events("cleanup is paused", cause="restored")) == 2
    assert committed_offset(client, "readers", "users") == 2
    Api(broker).post("clock", advance_ms=30 * DAY)  # which returns when all that is due is done
    assert client.values("users") == [b"0", b"1", b"2"]
    assert [each.value for each in read_committed(client, "ledger")] == [b"committed"]
    assert committed_offset(client, "readers", "users") == 2
    assert Transactor(client, "bookkeeper").describe().transaction_state == "CompleteCommit"
    assert "paused since" in run("explain", "users")

    assert "Cleanup is running" in run("cleanup", "resume")
    wait_until(lambda: client.start_offset("users") == 3)
    Api(broker).post("clock", advance_ms=1)
    assert committed_offset(client, "readers", "users") == -1


def test_what_was_given_out_after_the_backup_is_not_given_out_again(start_broker, backup, tmp_path):
    restore(backup, tmp_path / "restored")
    lost = start_broker({"log.dirs": backup}).restart(kill=True).connect()
    old_id, old_epoch = lost.new_producer_id(), leader_epoch(lost, "ledger")
    zombie = Transactor(lost, "bookkeeper").init().send("ledger", b"lost").commit()

    client = zombie.client = start_broker({"log.dirs": tmp_path / "restored"}).connect()
    successor = Transactor(client, "bookkeeper").init().send("ledger", b"new").commit()
    assert min(client.new_producer_id(), successor.id) > old_id
    assert zombie.try_add("ledger") == [ErrorCode.INVALID_PRODUCER_ID_MAPPING]
    assert Transactor(client, "bookkeeper").init().id == successor.id
    assert leader_epoch(client, "ledger") > old_epoch > 0
    # A consumer that has read the lost records learns where the two histories part.
    asked = [OffsetForLeaderTopic("ledger", [OffsetForLeaderPartition(0, leader_epoch=old_epoch)])]
    (answer,) = client.call(OffsetForLeaderEpochRequest(topics=asked)).topics[0].partitions
    assert succeeded(answer).end_offset == 4


def test_a_tar_file_restores_into_a_new_file_system(backup, tmp_path):
    (tmp_path / "mount" / "lost+found").mkdir(parents=True)
    report = json.loads(restore(RELEASED, tmp_path / "mount", "--json"))
    assert (report["partitions"], report["node_id"], report["damage"]) == (4, 1, [])
    assert (tmp_path / "mount" / FIRST_LOG).read_bytes() == (backup / FIRST_LOG).read_bytes()


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def cut(size):
    return lambda path: path.write_bytes(path.read_bytes()[:size])


@pytest.mark.parametrize(
    ("name", "harm", "complaint"),
    [
        (FIRST_LOG, flip_last_byte, "CRC"),
        (f"ledger-0/{0:020}.log", cut(-5), "ledger-0"),
        (f"ledger-0/{0:020}.log", cut(0), "the log ends before"),
        ("users-0", lambda path: path.rename(path.parent.parent / "away"), "it is missing"),
        ("metadata.sqlite3", Path.unlink, "no metadata.sqlite3"),
        ("metadata.sqlite3", cut(0), "it is empty"),
        ("metadata.sqlite3", cut(1000), "metadata of"),
        ("meta.properties", cut(0), "backup/meta.properties is damaged"),
    ],
)
def test_a_damaged_backup_leaves_nothing(backup, tmp_path, name, harm, complaint):
    harm(backup / name)
    assert complaint in restore(backup, tmp_path / "restored", status=Exit.DAMAGED)
    assert not (tmp_path / "restored").exists()


def test_damage_can_be_allowed(backup, tmp_path):
    flip_last_byte(backup / FIRST_LOG)
    report = json.loads(restore(backup, tmp_path / "restored", "--allow-damage", "--json"))
    assert [each["file"] for each in report["damage"]] == [FIRST_LOG]
    assert (tmp_path / "restored" / "metadata.sqlite3").exists()


@pytest.mark.parametrize("size", [0, 512, 1024, -2000])
def test_a_tar_file_that_was_cut_short_leaves_nothing(tmp_path, size):
    (source := tmp_path / "monday.tar").write_bytes(gzip.decompress(RELEASED.read_bytes())[:size])
    assert "cut short" in restore(source, tmp_path / "restored", status=Exit.DAMAGED)
    assert list(tmp_path.iterdir()) == [source]


def test_wrong_places_are_refused_and_left_alone(broker, backup, tmp_path):
    before = files_under(tmp_path)
    assert "is inside" in restore(backup, backup / "new", status=Exit.USAGE)
    assert "is not empty" in restore(RELEASED, backup, status=Exit.USAGE)
    assert "No such file" in restore(tmp_path / "absent", tmp_path / "new", status=Exit.REFUSED)
    assert "in use" in restore(broker.data_dir, tmp_path / "new", status=Exit.REFUSED)
    assert files_under(tmp_path) == before and not (tmp_path / "new").exists()
