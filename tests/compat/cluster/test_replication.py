"""Followers, the in-sync set and the high watermark."""

import pytest
from confluent_kafka import Producer

from harness.batches import Record, batch, now_ms
from harness.client import fetch_request, produce_request, succeeded
from harness.links import ETCD
from harness.segments import COMPACTING
from harness.transactions import Transactor
from harness.waiting import DEADLINE, wait_until
from protocol.errors import ErrorCode
from protocol.messages.describe_producers import DescribeProducersRequest, TopicRequest

ALL = [1, 2, 3]


def test_followers_hold_the_leaders_bytes_and_serve_no_clients(cluster):
    topic = cluster.create_topic(ALL, [2, 3, 1], config={"segment.bytes": 1 << 20})
    for index, node in enumerate((1, 2)):
        client = cluster.brokers[node].connect()
        for number in range(30):
            client.produce(topic, bytes([number]) * 100_000, partition=index)
        # With acks=all they are there already.
        assert len({cluster.stored(each, topic, index) for each in ALL}) == 1
        assert len(client.values(topic, index)) == 30

    follower = cluster.brokers[3].connect()
    assert follower.try_produce(topic, batch(b"x")).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert follower.try_fetch(topic).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER


def test_the_in_sync_set_shrinks_stops_the_watermark_below_its_minimum_and_grows_again(cluster):
    topic, client = cluster.create_topic(ALL), cluster.brokers[1].connect()
    cluster.links.cut((1, 3))
    client.produce(topic, b"waits for the set to shrink")
    assert set(cluster.partitions(topic)[0].isr_nodes) == {1, 2}

    cluster.links.cut((1, 2))
    succeeded(client.try_produce(topic, batch(b"unreplicated"), acks=1))
    cluster.wait_for(topic, in_sync={1})
    assert client.try_produce(topic, batch(b"x")).error_code == ErrorCode.NOT_ENOUGH_REPLICAS
    assert client.end_offset(topic) == 1

    cluster.links.heal()
    cluster.wait_for(topic, in_sync={1, 2, 3})
    assert client.values(topic) == [b"waits for the set to shrink", b"unreplicated"]
    cluster.wait_for_agreement(topic)


def test_without_etcd_leaders_serve_on_and_in_sync_sets_are_frozen(cluster):
    topic, client = cluster.create_topic(ALL), cluster.brokers[1].connect()
    cluster.etcd.kill()
    client.produce(topic, b"a")
    cluster.links.cut((1, 3))
    request = produce_request(topic, batch(b"b"))
    request.timeout_ms = 4000  # twice what a follower may lag
    (result,) = client.call(request, 9).responses[0].partition_responses
    assert result.error_code == ErrorCode.REQUEST_TIMED_OUT
    assert client.values(topic) == [b"a"]

    cluster.etcd.start()
    wait_until(lambda: client.values(topic) == [b"a", b"b"])


def test_leases_that_expire_together_move_no_leader(cluster):
    topic = cluster.create_topic(ALL, [2, 3, 1], [3, 1, 2])
    cluster.links.cut(*((ETCD, node) for node in ALL))
    wait_until(lambda: not cluster.etcd.call("lease/leases").get("leases"))
    revision = cluster.etcd.call("maintenance/status")["header"]["revision"]
    cluster.etcd.call("kv/compaction", revision=revision)  # so the watches cannot resume either
    cluster.links.heal()

    wait_until(lambda: cluster.registered() == 3 and cluster.controller())
    assert all(each.events("lease lost, registering again") for each in cluster.brokers.values())
    client = cluster.brokers[1].connect()
    wait_until(lambda: len(client.metadata([]).brokers) == 3)
    client.produce(cluster.create_topic(ALL), b"x")
    assert [(p.leader_id, p.leader_epoch) for p in cluster.partitions(topic)] == [
        (1, 0),
        (2, 0),
        (3, 0),
    ]


def test_deleted_records_and_retention_reach_every_replica(cluster):
    config = {"segment.bytes": 1 << 20, "file.delete.delay.ms": 0}
    topic, client = cluster.create_topic(ALL, config=config), cluster.brokers[1].connect()
    cluster.brokers[3].stop()
    for _ in range(6):
        client.produce(topic, bytes(300_000), bytes(300_000))
    assert succeeded(client.try_delete_records(topic, 7)).low_watermark == 7

    cluster.start(3)  # its log now ends before the leader's starts, which is inside a batch
    cluster.wait_for(topic, in_sync={1, 2, 3})
    cluster.wait_for_agreement(topic)
    for node in (1, 2):
        cluster.brokers[node].stop()
    cluster.wait_for(topic, leader=3)
    assert cluster.brokers[3].connect().start_offset(topic) == 7

    cluster.start()
    cluster.brokers[2].connect().alter_topic(topic, {"retention.ms": 1})
    wait_until(lambda: all(cluster.stored(node, topic) == b"" for node in ALL))


def test_a_tombstone_stays_until_an_absent_replica_has_cleaned_past_it(cluster):
    config = {
        "cleanup.policy": "compact",
        "delete.retention.ms": 0,
        "min.cleanable.dirty.ratio": 0,
        "segment.ms": 1,
    }
    topic, client = cluster.create_topic(ALL, config=config), cluster.brokers[1].connect()
    clock = iter(range(1_000_000, 10**9, 1000))  # each write rolls a segment

    def write(key, value):
        client.produce(topic, Record(key, value, next(clock)))

    def has_after_a_write(key):
        write(b"filler", b"x")
        return any(record.key == key for record in client.fetch_all(topic))

    write(b"doomed", b"secret")
    cluster.brokers[3].stop()
    write(b"doomed", None)
    rounds = len(cluster.brokers[1].events("log cleaned"))
    while len(cluster.brokers[1].events("log cleaned")) < rounds + 5:
        assert has_after_a_write(b"doomed")
    assert b"secret" not in cluster.stored(1, topic)

    cluster.start(3)
    wait_until(lambda: not has_after_a_write(b"doomed"))
    assert b"secret" not in wait_until(lambda: cluster.stored(3, topic))


def test_a_parked_reader_wakes_only_for_what_is_replicated(cluster):
    topic, reader = cluster.create_topic(ALL), cluster.brokers[1].connect()
    writer = cluster.brokers[1].connect()
    cluster.links.cut((1, 2), (1, 3))
    reader.send(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=60_000), 12)
    succeeded(writer.try_produce(topic, batch(b"x"), acks=1))
    assert writer.try_fetch(topic).records == b""
    cluster.links.heal()
    assert reader.receive().responses[0].partitions[0].high_watermark == 1


def test_an_abort_marker_stays_until_an_absent_replica_has_cleaned_past_it(cluster):
    config = COMPACTING | {"delete.retention.ms": 0, "segment.ms": 1}
    topic, client = cluster.create_topic(ALL, config=config), cluster.brokers[1].connect()
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": "aborter"})
    producer.init_transactions(DEADLINE)
    producer.begin_transaction()
    producer.produce(topic, b"aborted", b"key")
    assert producer.flush(DEADLINE) == 0
    cluster.brokers[3].stop()  # with the record, and no word of its outcome
    producer.abort_transaction(DEADLINE)
    clock = iter(range(now_ms() + 1000, 2**62, 10))

    def has_marker_after_a_write():
        client.produce(topic, Record(b"filler", b"x", next(clock)))
        return any(each.header.is_control_batch for each in client.fetch_batches(topic))

    rounds = len(cluster.brokers[1].events("log cleaned", partition=f"{topic}-0"))
    while len(cluster.brokers[1].events("log cleaned", partition=f"{topic}-0")) < rounds + 5:
        assert has_marker_after_a_write()

    cluster.start(3)
    cluster.wait_for(topic, in_sync={1, 2, 3})

    def is_cleaned_on_the_returned_replica():
        has_marker_after_a_write()
        stored = cluster.stored(3, topic)
        return stored and b"aborted" not in stored

    wait_until(is_cleaned_on_the_returned_replica)


@pytest.mark.parametrize(
    "start", [pytest.param(4, marks=pytest.mark.long), 5], ids=["between batches", "inside a batch"]
)
def test_a_replica_that_starts_over_knows_producers_whose_records_are_gone(start_cluster, start):
    cluster = start_cluster(2, {"min.insync.replicas": 1, "transaction.state.log.min.isr": 1})
    first, second = cluster.brokers.values()
    topic, client = cluster.create_topic([1, 2]), first.connect()
    second.stop()
    producer = {"producer_id": client.new_producer_id(), "producer_epoch": 0}
    for sequence in range(2):
        client.produce(topic, b"expired", base_sequence=sequence, **producer)
    transactor = Transactor(client).init().send(topic, b"expired").commit()
    wait_until(lambda: client.end_offset(topic, isolation_level=1) == 4)
    client.produce(topic, b"deleted", b"left")
    succeeded(client.try_delete_records(topic, start))

    cluster.wipe(2)
    second.start()
    cluster.wait_for(topic, in_sync={1, 2})
    second.restart(kill=True)  # so it has them on disk
    cluster.wait_for(topic, seen_by=2, in_sync={1, 2})
    first.stop()
    client = second.connect()
    client.wait_for_leaders(topic)
    for sequence in range(2):  # retries
        assert client.produce(topic, b"expired", base_sequence=sequence, **producer) == sequence
    described = client.call(DescribeProducersRequest([TopicRequest(topic, [0])]))
    (found,) = described.topics[0].partitions
    known = {each.producer_id: each.last_sequence for each in found.active_producers}
    assert known == {producer["producer_id"]: 1, transactor.id: 0}
