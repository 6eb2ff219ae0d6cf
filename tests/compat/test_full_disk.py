"""A broker on a small tmpfs, which needs root to mount."""

import errno
import os
import resource
import shutil

import pytest

from harness.batches import Record, batch
from harness.brokers import Cordwood
from harness.client import succeeded
from harness.fleet import TEST_SETTINGS
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from harness.wire import frame
from protocol.errors import ErrorCode
from tests.blackbox.groups.members import commit, new_group
from tests.broker.admin.api import Api
from tests.compat.commands import run
from tests.storage.journal.rig import journal_paths
from tests.storage.rig import overwrite

pytestmark = pytest.mark.cordwood_only("Kafka stops, and cannot start again")

MIB = 1 << 20
DISK_BYTES = 32 * MIB
VALUE = bytes(100_000)
SMALL_SEGMENTS = {"segment.bytes": MIB}  # and `.deleted` files wait their usual minute


@pytest.fixture
def disk(tmp_path):
    if os.geteuid():
        pytest.skip("mounting a tmpfs needs root")
    (mount := tmp_path / "disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", mount)
    yield mount
    run("umount", mount)


@pytest.fixture
def broker(disk, start_cordwood):
    started = start_cordwood({"log.dirs": disk / "data"})
    yield started
    started.kill()


@pytest.fixture(params=["by the broker", "by somebody else"])
def fill(request, disk):
    """`fill(client, topic)` gives the topic 10 MB at least, and returns once writes are refused."""

    def fill(client, topic):
        for _ in range(100):
            client.produce(topic, VALUE)
        if request.param == "by somebody else":
            take_all_space(disk)
        for _ in range(DISK_BYTES // len(VALUE)):
            if code := client.try_produce(topic, batch(VALUE)).error_code:
                assert code == ErrorCode.KAFKA_STORAGE_ERROR  # which clients retry
                return
        pytest.fail("the disk never filled")

    return fill


def take_all_space(disk):
    with (disk / "filler").open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(MIB))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def takes_writes(client, topic):
    return not client.try_produce(topic, batch(Record(b"k", VALUE))).error_code


def test_reads_commits_and_transactions_go_on(broker, fill):
    client = broker.connect()
    topic, small = client.create_topic(config=SMALL_SEGMENTS), client.create_topic()
    transactor = Transactor(client).init().send(small, b"begun in time")
    fill(client, topic)
    end = client.end_offset(topic)

    assert client.offsets(topic, 0) == list(range(end))
    group = new_group(client)  # the first, so its topic has to be made
    for offset in range(500):
        assert not commit(client, group, topic, offset)
    transactor.commit()
    assert [record.value for record in read_committed(client, small)] == [b"begun in time"]
    assert not takes_writes(client, small)
    assert len(broker.events("disk full, refusing writes")) == 1
    assert not broker.events("partition offline")


@pytest.mark.parametrize(
    "free",
    [
        lambda client, topic: client.alter_topic(topic, {"retention.ms": 1}),
        lambda client, topic: succeeded(client.try_delete_records(topic, -1)),
        lambda client, topic: client.delete_topic(topic),
    ],
    ids=["retention", "DeleteRecords", "DeleteTopics"],
)
def test_making_room_works_and_writes_then_resume(broker, fill, free):
    client = broker.connect()
    config = SMALL_SEGMENTS | {"file.delete.delay.ms": 3_600_000}
    topic, other = client.create_topic(config=config), client.create_topic()
    fill(client, topic)
    assert client.try_fetch(topic).records
    assert b"is full" in Api(broker).send("GET", "/readyz").body
    free(client, topic)
    wait_until(lambda: takes_writes(client, other))
    assert Api(broker).send("GET", "/readyz").status == 200
    assert len(broker.events("disk has room again")) == 1


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_it_starts_on_a_full_disk(broker, disk, fill, kill):
    client = broker.connect()
    topic, group = client.create_topic(config=SMALL_SEGMENTS), new_group(client)
    fill(client, topic)
    end = client.end_offset(topic)
    broker.kill() if kill else broker.stop()
    take_all_space(disk)

    client = broker.start().connect()
    assert client.offsets(topic) == list(range(end))
    assert client.metadata([topic]).topics[0].partitions[0].leader_epoch == kill
    assert not takes_writes(client, topic)
    assert not commit(client, new_group(client, group), topic, 7)
    succeeded(client.try_delete_records(topic, -1))
    wait_until(lambda: takes_writes(client, topic))
    client = broker.restart(kill=True).connect()
    assert client.offsets(topic) == [end]
    assert committed_offset(client, group, topic) == 7


def test_it_starts_with_no_reserve_left_and_resumes_when_the_other_file_goes(broker, disk):
    client = broker.connect()
    topic = client.create_topic()
    client.produce(topic, b"kept")
    broker.kill()
    (broker.data_dir / ".reserve").unlink()
    take_all_space(disk)

    client = broker.start().connect()
    assert client.values(topic) == [b"kept"]
    assert not takes_writes(client, topic)
    (disk / "filler").unlink()
    wait_until(lambda: takes_writes(client, topic))
    assert client.offsets(topic) == [0, 1]


def test_the_journal_keeps_small_and_is_replayed_and_freed_on_a_full_disk(broker, disk):
    client = broker.connect()
    topic = client.create_topic()
    for _ in range(100):
        client.produce(topic, VALUE)
    assert sum(path.stat().st_size for path in journal_paths(broker.data_dir)) < 6 * MIB
    broker.restart().connect().produce(topic, b"last")
    broker.kill()
    (segment,) = broker.partition_dir(topic).glob("*.log")
    overwrite(segment, segment.stat().st_size - 20, bytes(20))  # as a power cut may leave it
    take_all_space(disk)

    assert broker.start().connect().values(topic) == [VALUE] * 100 + [b"last"]
    assert not journal_paths(broker.data_dir)


def test_a_neighbour_that_takes_what_the_reserve_gave_up_does_not_get_all_of_it(broker, disk, fill):
    client = broker.connect()
    topic, other = client.create_topic(config=SMALL_SEGMENTS), client.create_topic()
    group = new_group(client)
    fill(client, topic)
    take_all_space(disk)
    for offset in range(10):
        assert not commit(client, group, topic, offset, metadata="x" * 4000)
    take_all_space(disk)
    succeeded(client.try_delete_records(topic, 1))
    take_all_space(disk)
    client.alter_topic(other, {"leader.replication.throttled.replicas": ",".join(["0:1"] * 5000)})
    client.delete_topic(topic)
    wait_until(lambda: takes_writes(client, other))


def test_a_cleaning_that_cannot_fit_is_skipped_and_done_later(broker, disk):
    client = broker.connect()
    topic = client.create_topic(config=SMALL_SEGMENTS)
    for key in [0, *range(100)]:
        client.produce(topic, Record(b"%d" % key, VALUE))
    client.alter_topic(topic, {"segment.bytes": 100 * MIB})
    take_all_space(disk)
    wait_until(lambda: broker.events("disk full, refusing writes"))
    take_all_space(disk)
    client.alter_topic(topic, {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0})
    wait_until(lambda: "are free" in str(broker.events("partition uncleanable")))
    assert client.offsets(topic) == list(range(101))
    (disk / "filler").unlink()
    wait_until(lambda: client.offsets(topic) == list(range(1, 101)))
    assert not broker.events("partition offline")


def test_a_budget_keeps_the_disk_from_filling(disk, start_cordwood):
    broker = start_cordwood({"log.dirs": disk / "data", "cordwood.disk.budget.bytes": 8 * MIB})
    client = broker.connect()
    topic = client.create_topic(config=SMALL_SEGMENTS)
    for _ in range(8):
        for _ in range(60):
            client.produce(topic, VALUE)
        wait_until(lambda: shutil.disk_usage(disk).used < 14 * MIB)
    assert "cordwood.disk.budget.bytes" in str(broker.events("segments deleted"))
    assert not broker.events("disk full, refusing writes")
    broker.kill()


def test_its_own_log_may_be_on_the_full_disk(disk, fill):
    with Cordwood(disk / "home", TEST_SETTINGS) as broker:
        client = broker.connect()
        topic, other = client.create_topic(config=SMALL_SEGMENTS), client.create_topic()
        fill(client, topic)
        take_all_space(disk)
        with broker.log_path.open("ab") as log:  # leave no room in its last page either
            log.write(b"\n" * (-log.tell() % resource.getpagesize()))
        with broker.connect() as rude:
            rude.send_bytes(frame(b"nonsense"))
            assert rude.closed_by_broker()
        succeeded(client.try_delete_records(topic, -1))
        wait_until(lambda: takes_writes(client, other))
        assert "Traceback" not in broker.log_text() and "exception" not in broker.log_text()
