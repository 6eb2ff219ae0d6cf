"""Format version 1, written by the code of its release, which comes from the git history."""

import os
import shutil
import sys
from itertools import product

import pytest

from harness.batches import Record
from harness.brokers import Cordwood, StartFailed
from harness.client import succeeded
from harness.cluster import running_cluster
from harness.clustered import GROUPS, TRANSACTIONS, RoutingClient
from harness.processes import REPOSITORY, Child
from harness.transactions import Transactor, Transactor2, committed_offset, read_committed
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.alter_share_group_offsets import AlterShareGroupOffsetsRequest
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from tests.blackbox.groups.members import commit, new_group
from tests.compat.commands import run
from tests.storage.rig import files_under

pytestmark = pytest.mark.cordwood_only("our own formats")

RELEASE = "842a857"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Its source, which runs without its C modules."""
    folder = tmp_path_factory.mktemp("release")
    packages = "protocol", "storage", "broker", "cordwood"
    archive = folder / "source.tar"
    run(
        "git",
        "-c",
        "safe.directory=*",
        "archive",
        "-o",
        archive,
        RELEASE,
        *packages,
        cwd=REPOSITORY,
    )
    shutil.unpack_archive(archive, folder)
    run(sys.executable, "-m", "compileall", "-q", folder)
    return folder


@pytest.fixture
def start_release(broker_starter, release):
    class Upgradable(Cordwood):
        source = release

        def _launch(self):
            command = [sys.executable, "-m", "cordwood", "serve", self._settings_path]
            environment = os.environ | {"PYTHONPATH": str(self.source)}
            return Child(command, self.log_path, cwd=self.home, env=environment)

    with broker_starter(Upgradable) as start:
        yield start


def format_of(broker):
    return (broker.data_dir / "meta.properties").read_text().split("format.version=")[1][0]


def everything_seen(client, topic, group):
    return {
        "records": [client.fetch_all(topic, index) for index in (0, 1)],
        "committed": read_committed(client, topic),
        "offset": committed_offset(client, group, topic),
        "topic id": client.metadata([topic]).topics[0].topic_id,
    }


@pytest.mark.parametrize("how", ["stopped", "killed", "backup"])
def test_its_data_opens_whole_and_it_then_refuses_the_directory(
    start_release, release, tmp_path, how
):
    broker = start_release()
    client = broker.connect()
    topic, group = client.create_topic(2, {"segment.bytes": 1 << 20}), new_group(client)
    for number in range(5):
        client.produce(topic, Record(b"%d" % number, bytes(400_000)), partition=1)
    succeeded(client.try_delete_records(topic, 1, 1))
    once = {"producer_id": client.new_producer_id(), "producer_epoch": 0, "base_sequence": 0}
    client.produce(topic, b"once", **once)
    transactor = Transactor(client).init()
    transactor.send(topic, b"aborted").abort().send(topic, b"committed").commit()
    transactor.send(topic, b"open")
    assert not commit(client, group, topic, 3)
    seen = everything_seen(client, topic, group)
    if how == "backup":
        admin = broker.settings["cordwood.admin.listener"]
        backup = "backup", tmp_path / "copy", "--admin", admin
        run(sys.executable, "-m", "cordwood", *backup, cwd=release)
        broker.settings["log.dirs"] = tmp_path / "copy"
    broker.kill() if how == "killed" else broker.stop()
    assert format_of(broker) == "1"

    broker.source = REPOSITORY
    transactor.client = client = broker.start().connect()
    assert everything_seen(client, topic, group) == seen
    assert client.produce(topic, b"once", **once) == 0
    transactor.commit()
    assert [r.value for r in read_committed(client, topic)] == [b"once", b"committed", b"open"]
    broker.kill()

    broker.source, before = release, files_under(broker.data_dir)
    with pytest.raises(StartFailed, match="is in format 2"):
        broker.start()
    assert files_under(broker.data_dir) == before


@pytest.mark.long
def test_a_cluster_upgrades_one_broker_at_a_time(start_release, tmp_path):
    with running_cluster(start_release, tmp_path, cuttable=False) as cluster:
        topic, written = cluster.create_topic([1, 2, 3], [2, 3, 1], [3, 1, 2]), []

        def write_to_each_partition(value):
            for index in range(3):
                for node in cluster.brokers:
                    leader = cluster.wait_for(
                        topic, index, seen_by=node, in_sync={1, 2, 3}
                    ).leader_id
                cluster.brokers[leader].connect().produce(topic, value, partition=index)
            written.append(value)

        write_to_each_partition(b"before")
        for node, broker in cluster.brokers.items():
            assert format_of(broker) == "1"
            broker.stop()
            broker.source = REPOSITORY
            broker.start()
            write_to_each_partition(b"after broker %d" % node)
            cluster.create_topic([node, *cluster.brokers.keys() - {node}])
            if node == 1:  # the others could not read a share group's records
                client = broker.connect()
                joining = ShareGroupHeartbeatRequest("queue", "member", 0, None, [topic])
                for request in (joining, AlterShareGroupOffsetsRequest("queue", [])):
                    assert client.call(request).error_code == ErrorCode.UNSUPPORTED_VERSION
        for index in range(3):
            cluster.wait_for_agreement(topic, index)
            leader = cluster.brokers[cluster.wait_for(topic, index).leader_id]
            assert (leader.connect().values(topic, index), format_of(leader)) == (written, "2")


@pytest.mark.long
@pytest.mark.parametrize("order", [(1, GROUPS, TRANSACTIONS), (TRANSACTIONS, GROUPS, 1)])
def test_transactions_go_over_to_version_2_with_the_last_broker(start_release, tmp_path, order):
    """The topic, the group and the transactional id are each led by a broker of their own."""
    settings = {"leader.imbalance.check.interval.seconds": 1}
    with running_cluster(start_release, tmp_path, settings=settings, cuttable=False) as cluster:
        leaders = {"sales": 1, "__consumer_offsets": GROUPS, "__transaction_state": TRANSACTIONS}
        with RoutingClient(cluster.brokers) as client:
            for name, leader in leaders.items():
                client.create_topic(name=name, leader=leader)
            producer = Transactor(client).init().send("sales", b"0")

        def features(node):
            reply = cluster.brokers[node].connect().call(ApiVersionsRequest("tests", "1"))
            return {each.name: each.max_version_level for each in reply.finalized_features}

        for number, node in enumerate(order, 1):
            cluster.brokers[node].stop()
            assert not any(features(each) for each in cluster.brokers if each != node)
            cluster.brokers[node].source = REPOSITORY
            cluster.start(node)
            for (name, leader), each in product(leaders.items(), cluster.brokers):
                cluster.wait_for(name, seen_by=each, leader=leader, in_sync={1, 2, 3})
            with RoutingClient(cluster.brokers) as producer.client:
                producer.send_offset("readers", "sales", number).commit()
                assert producer.try_write("sales", b"not added") == ErrorCode.INVALID_TXN_STATE
                producer.send("sales", b"%d" % number)

        wait_until(lambda: all(features(node).get("transaction.version") == 2 for node in order))
        with RoutingClient(cluster.brokers) as client:
            heir = Transactor2(client, producer.name).init()
            heir.send("sales", b"4").send_offset("readers", "sales", 4).commit()
            assert [r.value for r in read_committed(client, "sales")] == [b"0", b"1", b"2", b"4"]
            assert committed_offset(client, "readers", "sales") == 4
