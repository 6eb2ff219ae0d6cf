"""Brokers on three etcd members, which fail one by one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.batches import Record
from harness.brokers import StartFailed
from harness.client import new_topic, unique_name
from harness.cluster import Cluster, running_cluster
from harness.etcd import encoded
from harness.links import ETCD
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.init_producer_id import InitProducerIdRequest

pytestmark = pytest.mark.cordwood_only("a cluster on etcd")

WATCH, RENEWAL = b"POST /v3/watch", b"POST /v3/lease/keepalive"


@pytest.fixture(scope="module")
def shared(broker_starter, broker_kind, tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    with broker_starter(broker_kind) as start, running_cluster(start, home, 2, etcd_size=3) as ours:
        yield ours


@pytest.fixture
def cluster(shared):
    yield shared
    shared.links.heal()
    shared.start()
    wait_until(lambda: shared.registered() == 2)


def wait_for_renewals(cluster, node, count):
    """Lets time pass, by the broker's own clock: it renews its lease six times a session."""
    before = cluster.links.count(RENEWAL, node)
    wait_until(lambda: cluster.links.count(RENEWAL, node) >= before + count)


def test_an_idle_cluster_writes_nothing_and_keeps_its_watches(cluster):
    config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    topic = cluster.create_topic([1, 2], config=config)
    for value in (b"a", b"b", b"c"):
        cluster.brokers[1].connect().produce(topic, Record(b"key", value))
        wait_for_renewals(cluster, 1, 1)
    wait_until(
        lambda: [list(row.values()) for row in cluster.etcd.rows("cleaned").values()] == [[2], [2]]
    )
    revision, watches = cluster.etcd.revision(), cluster.links.count(WATCH, 1)
    cluster.etcd.call("kv/put", key=encoded("/another-user"), value="")
    wait_for_renewals(cluster, 1, 5)
    assert (cluster.etcd.revision(), cluster.links.count(WATCH, 1)) == (revision + 1, watches)


def test_a_broker_whose_watch_goes_silent_still_hears_of_a_failover(cluster):
    topic = cluster.create_topic([1, 2], config={"min.insync.replicas": 1})
    cluster.links.freeze(WATCH, 2)
    cluster.brokers[1].kill()
    cluster.wait_for(topic, seen_by=2, leader=2)
    cluster.brokers[2].connect().produce(topic, b"served")


def test_a_broker_starts_although_its_first_endpoint_has_no_leader(cluster):
    first, *others = cluster.etcd.members
    cluster.brokers[1].stop()
    cluster.links.cut(*((first.node, other.node) for other in others))
    wait_until(lambda: not first.has_leader())
    cluster.brokers[1].start()
    cluster.brokers[1].connect().produce(cluster.create_topic([1, 2]), b"served")
    cluster.links.heal()
    wait_until(first.has_leader)


def test_metadata_is_answered_before_the_broker_has_registered(cluster):
    newcomer = cluster.add()
    cluster.links.hold(encoded("/cordwood/brokers/3").encode(), 3, ETCD)
    with ThreadPoolExecutor() as threads:
        starting = threads.submit(newcomer.start)
        wait_until(lambda: cluster.links.is_cut(3, ETCD))
        assert [each.node_id for each in newcomer.connect().metadata([]).brokers] == [1, 2, 3]
        cluster.links.heal()
        starting.result()
    cluster.brokers.pop(3).stop()


@pytest.mark.long
def test_a_producer_is_told_to_retry_while_etcd_cannot_give_it_an_id(cluster):
    client = cluster.brokers[2].restart().connect()
    cluster.cut_from_etcd(2)
    reply = client.call(InitProducerIdRequest(None))
    assert reply.error_code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    cluster.links.heal()
    assert client.new_producer_id() >= 0


@pytest.mark.long
def test_a_login_to_a_hung_member_does_not_cost_the_lease(start_cordwood, tmp_path):
    login = {"cordwood.etcd.username": "brokers", "cordwood.etcd.password": "pw"}
    settings = login | {"broker.session.timeout.ms": 4000}
    with running_cluster(start_cordwood, tmp_path, 0, settings, etcd_size=3) as cluster:
        broker = cluster.add()
        with pytest.raises(StartFailed, match="username is set, but its authentication is off"):
            broker.start()
        cluster.etcd.require_login("pw")
        broker.start()
        first, second, _ = cluster.etcd.members
        cluster.links.cut((1, second.node))
        first.kill()
        wait_until(lambda: cluster.links.count(b"POST /v3/auth/authenticate", 1) >= 4)
        wait_for_renewals(cluster, 1, 2)
        assert not broker.events("lease lost, registering again")


@pytest.mark.long
def test_a_full_etcd_is_named_to_clients_and_in_the_log(start_cordwood, tmp_path):
    with running_cluster(start_cordwood, tmp_path, 1) as cluster:
        broker = cluster.brokers[1]
        member = cluster.etcd.call("maintenance/status")["header"]["member_id"]
        cluster.etcd.call("maintenance/alarm", action="ACTIVATE", alarm="NOSPACE", memberID=member)
        refused = broker.connect().try_create_topic(new_topic(unique_name(), replication_factor=1))
        assert "etcd is out of space" in refused.error_message
        assert "etcdctl alarm disarm" in broker.events("metadata could not be written")[0]["cause"]
        with pytest.raises(StartFailed, match="NOSPACE"):
            broker.restart()


@pytest.mark.long
def test_a_gateway_that_is_turned_off_is_named(start_cordwood, tmp_path):
    cluster = Cluster(start_cordwood, tmp_path, cuttable=False)
    (member,) = cluster.etcd.members
    member.flags = ["--enable-grpc-gateway=false"]
    member.launch([member])
    try:
        with pytest.raises(StartFailed, match="--enable-grpc-gateway"):
            cluster.add().start()
    finally:
        member.kill()
