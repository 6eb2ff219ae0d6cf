"""`cordwood backup`, and starting a broker from what it leaves."""

import io
import json
import os
import tarfile
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

from broker.cleanup.removals import MAX_HELD_OPEN
from broker.cli.commands.backup import command
from broker.cli.output import Exit
from harness.batches import Record, batch, now_ms
from harness.client import succeeded
from harness.processes import LOOPBACK
from harness.segments import segment_bases
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import DEADLINE, wait_until
from protocol.errors import ErrorCode
from tests.blackbox.groups.members import commit, new_group
from tests.broker.admin.api import Api
from tests.broker.cli.running import Commands

pytestmark = pytest.mark.cordwood_only("our own command")

CHURNING = {
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": 0,
    "segment.ms": 1,
    "file.delete.delay.ms": 0,
}
EXPIRING = {"retention.bytes": 0, "file.delete.delay.ms": 0}
KEYS = 20


def back_up(admin, directory, *options):
    return CliRunner().invoke(command, [str(directory), "--admin", admin, *options])


def admin_of(broker):
    return broker.settings["cordwood.admin.listener"]


def write_version(client, topic, number):
    client.produce(topic, Record(b"%d" % (number % KEYS), b"%d" % number))


def test_a_copy_taken_while_the_cleaner_works_is_the_broker_at_one_instant(start_broker, tmp_path):
    broker = start_broker()
    client, writer = broker.connect(), broker.connect()
    table, journal = client.create_topic(config=CHURNING), client.create_topic()
    ledger, group = client.create_topic(2), new_group(client)
    client.produce(ledger, b"deleted")
    succeeded(client.try_delete_records(ledger, 1))
    transactor = Transactor(client).init()
    transactor.send(ledger, b"aborted").abort().send(ledger, b"committed").commit()
    transactor.send(ledger, b"open")
    assert not commit(client, group, ledger, 3)
    producer = {"producer_id": client.new_producer_id(), "producer_epoch": 0, "base_sequence": 0}
    client.produce(ledger, b"once", partition=1, **producer)
    stopping = threading.Event()

    def churn():
        for number in count():
            write_version(writer, table, number)
            writer.produce(journal, b"%d" % number)
            if stopping.wait(0.002):
                return

    (thread := threading.Thread(target=churn)).start()
    try:
        wait_until(lambda: broker.events("log cleaned") and client.end_offset(journal) > 2 * KEYS)
        acknowledged = client.end_offset(journal)
        result = back_up(admin_of(broker), tmp_path / "copy", "--json")
    finally:
        stopping.set()
        thread.join()
    assert result.exit_code == 0, result.output
    assert json.loads(result.output)["partitions"] == 10
    assert (tmp_path / "copy").stat().st_mode & 0o077 == 0

    restored = start_broker({"log.dirs": tmp_path / "copy"})
    copy = transactor.client = restored.connect()
    assert '"warning"' not in restored.log_text()
    assert copy.metadata([]).cluster_id == client.metadata([]).cluster_id
    end = copy.end_offset(table)
    assert acknowledged <= copy.end_offset(journal) and end - copy.end_offset(journal) in (0, 1)
    latest = {record.key: int(record.value) for record in copy.fetch_all(table)}
    assert sorted(latest.values()) == list(range(end - KEYS, end))
    assert copy.try_produce(table, batch(b"no key")).error_code == ErrorCode.INVALID_RECORD
    assert committed_offset(copy, group, ledger) == 3
    assert copy.produce(ledger, b"once", partition=1, **producer) == 0
    assert copy.new_producer_id() > producer["producer_id"]
    assert copy.start_offset(ledger) == 1
    assert [each.value for each in read_committed(copy, ledger, start=1)] == [b"committed"]
    transactor.commit()
    assert [each.value for each in read_committed(copy, ledger, start=1)] == [b"committed", b"open"]


@contextmanager
def stalled_backup(start_broker, segments):
    """Yields a broker, its client, a topic that the backup has yet to reach, and the response."""
    broker = start_broker({"cordwood.fsync": False, "cordwood.testing": True})
    client = broker.connect()
    ballast, table = client.create_topic(), client.create_topic(config={"segment.ms": 1})
    for _ in range(24):  # more than the sockets take, so that the backup waits in here
        client.produce(ballast, bytes(1_000_000))
    for number in range(segments):
        client.produce(table, Record(b"key", b"%d" % number), timestamp=now_ms() + 10 * number)
    with closing(HTTPConnection(admin_of(broker), timeout=DEADLINE)) as connection:
        connection.request("POST", "/api/v1/backup", "{}", {"Content-Type": "application/json"})
        yield broker, client, table, connection.getresponse()


def logs_in(response, topic):
    with tarfile.open(fileobj=response, mode="r|") as archive:
        return {
            member.name.split("/")[1]: archive.extractfile(member).read()
            for member in archive
            if member.name.startswith(topic) and member.name.endswith(".log")
        }


def unlinked_but_open(broker):
    links = (os.path.realpath(fd) for fd in Path(f"/proc/{broker.pid}/fd").glob("*"))
    return [link for link in links if link.endswith(".deleted (deleted)")]


@pytest.mark.parametrize("how", ["compacted", "expired", "erased"])
def test_segments_that_go_during_a_backup_are_still_in_it(start_broker, how):
    segments = 20 if how == "erased" else MAX_HELD_OPEN + 10
    with stalled_backup(start_broker, segments) as (broker, client, table, response):
        folder, run = broker.partition_dir(table), Commands(broker)
        before = {path.name: path.read_bytes() for path in folder.glob("*.log")}
        assert len(before) == segments
        assert "Another backup" in back_up(admin_of(broker), broker.home / "second").output
        if how == "erased":
            run("erase", table, "--key", "key", "--yes")
            assert not [*folder.glob("*.deleted")]
        else:
            client.alter_topic(table, CHURNING if how == "compacted" else EXPIRING)
            run("compact" if how == "compacted" else "expire", table)
            assert len(segment_bases(folder)) <= 2
            Api(broker).post("clock", advance_ms=1)  # returns when all that is due is unlinked
            assert not unlinked_but_open(broker)
        assert logs_in(response, table) == before
    wait_until(lambda: not [*folder.glob("*.deleted")] and not unlinked_but_open(broker))


def test_a_backup_gives_way_to_an_erase_that_would_cost_it_too_many_descriptors(start_broker):
    with stalled_backup(start_broker, MAX_HELD_OPEN + 10) as (broker, _, table, response):
        Commands(broker)("erase", table, "--key", "key", "--yes")
        wait_until(lambda: not unlinked_but_open(broker))
        with pytest.raises((HTTPException, OSError)):
            response.read()
    (entry,) = wait_until(lambda: broker.events("backup not finished"))
    assert "an erase" in entry["cause"]
    assert back_up(admin_of(broker), broker.home / "second").exit_code == 0


@contextmanager
def serving(*names):
    """Stands in for a broker whose backup has these files."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            with tarfile.open(fileobj=(body := io.BytesIO()), mode="w") as archive:
                for name in names:
                    archive.addfile(tarfile.TarInfo(name))
            self.wfile.write(body.getvalue())

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        server.timeout = DEADLINE
        (thread := threading.Thread(target=server.handle_request)).start()
        yield f"{LOOPBACK}:{server.server_port}"
        thread.join()


@pytest.mark.parametrize(
    ("last", "complaint"),
    [("t-0/0.index", "cut short"), ("../outside", "no data file"), ("t-0/..", "no data file")],
)
def test_a_bad_backup_leaves_nothing(tmp_path, last, complaint):
    with serving("t-0/0.log", last) as admin:
        result = back_up(admin, tmp_path / "copy")
    assert result.exit_code and complaint in result.output
    assert not list(tmp_path.iterdir())


def test_a_directory_that_is_in_use_is_left_alone(broker, tmp_path):
    (tmp_path / "notes").write_text("mine")
    result = back_up(admin_of(broker), tmp_path)
    assert result.exit_code == Exit.USAGE and "is not empty" in result.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
