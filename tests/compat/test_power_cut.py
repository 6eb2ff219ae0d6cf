"""What the real daemon keeps when the power of a real file system is cut."""

import pytest

from harness.batches import batch
from harness.client import produce_request, succeeded
from harness.cluster import running_cluster
from harness.power import cut_power, starter_on_images
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from harness.workload import faults
from harness.workload.running import BROKER_SETTINGS
from tests.blackbox.groups.members import commit, new_group

pytestmark = pytest.mark.cordwood_only("Kafka does not sync before it acknowledges")

CACHING = {"cordwood.write.caching": True}
VALUES = [b"%d" % number for number in range(100)]


@pytest.fixture
def start(broker_starter):
    with starter_on_images(broker_starter) as start:
        yield start


def committed_values(client, topic):
    return [[record.value for record in read_committed(client, topic, n)] for n in (0, 1)]


@pytest.mark.parametrize("caching", [False, True], ids=["default", "write caching"])
def test_all_that_was_acknowledged_or_read_is_kept_unless_writes_are_cached(start, caching):
    broker = start(CACHING if caching else {})
    client = broker.connect()
    plain, ledger, group = client.create_topic(5), client.create_topic(2), new_group(client)
    once = {"producer_id": client.new_producer_id(), "producer_epoch": 0, "base_sequence": 0}
    transactor = Transactor(client).init()
    for value, end in ((b"committed", transactor.commit), (b"aborted", transactor.abort)):
        transactor.send(ledger, value).send(ledger, value, partition=1)
        end()
    client.produce(plain, bytes(600_000), partition=4)  # too large for the journal
    client.produce(plain, b"after the large one", partition=4)
    for value in VALUES:
        for partition, acks in enumerate((1, -1)):
            succeeded(client.try_produce(plain, batch(value), partition, acks=acks))
    assert not commit(client, group, plain, 7)
    client.produce(plain, b"before", partition=2)
    client.produce(plain, b"once", partition=2, **once)
    client.send(produce_request(plain, batch(b"only read"), 3, acks=0), 9, answered=False)
    wait_until(lambda: client.values(plain, 3))

    cut_power(broker)

    client = broker.start().connect()
    kept = {
        "acks=1": client.values(plain, 0) == VALUES,
        "acks=all": client.values(plain, 1) == VALUES,
        "a retry is a duplicate": client.produce(plain, b"once", partition=2, **once) == 1,
        "what was read": client.values(plain, 3) == [b"only read"],
        "a large write": client.offsets(plain, 4) == [0, 1],
        "an offset commit": committed_offset(client, group, plain) == 7,
        "transactions": committed_values(client, ledger) == [[b"committed"]] * 2,
    }
    assert kept == dict.fromkeys(kept, not caching)


def test_a_transaction_that_was_open_goes_on_and_a_second_cut_takes_nothing(start):
    broker = start()
    client = broker.connect()
    ledger = client.create_topic(2)
    transactor = Transactor(client).init().send(ledger, b"a").send(ledger, b"b", partition=1)
    cut_power(broker)
    transactor.client = broker.start().connect()
    assert committed_values(transactor.client, ledger) == [[], []]
    assert not transactor.send(ledger, b"c").try_end(True)
    for _ in range(2):
        cut_power(broker)
        assert committed_values(broker.start().connect(), ledger) == [[b"a", b"c"], [b"b"]]


def test_every_replica_has_what_was_acknowledged_when_all_lose_power_together(start, tmp_path):
    with running_cluster(start, tmp_path, cuttable=False) as cluster:
        topic = cluster.create_topic([1, 2, 3])
        client = cluster.brokers[1].connect()
        for value in VALUES:
            client.produce(topic, value)
        acknowledged = cluster.stored(1, topic)
        cut_power(*cluster.brokers.values())

        for node in (3, 2):  # with no leader to copy from
            cluster.start(node)
            assert cluster.stored(node, topic) == acknowledged
        cluster.start()
        leader = cluster.wait_for(topic, in_sync={1, 2, 3}).leader_id
        client = cluster.brokers[leader].connect()
        wait_until(lambda: client.try_fetch(topic).high_watermark == len(VALUES))
        assert client.values(topic) == VALUES


@pytest.mark.long
def test_real_clients_lose_nothing_through_a_few_cuts(start):
    faults.survive_kills(start(BROKER_SETTINGS), 5, cut_power)
