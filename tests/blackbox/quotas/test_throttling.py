"""What a quota does to the clients that exceed it, and to the others."""

import select

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness.batches import batch
from harness.client import TIMEOUT_MS, fetch_request, new_topic, produce_request, succeeded
from harness.client import unique_name as unique
from harness.quotas import alteration, remove_quotas, set_quota, set_quotas
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from protocol.messages.create_topics import CreateTopicsRequest
from protocol.messages.delete_topics import DeleteTopicsRequest
from protocol.messages.metadata import MetadataRequest

pytestmark = pytest.mark.one_node

LARGE = b"x" * 100_000
TRICKLE, FLOOD = 100, 10**12  # bytes a second


def produce(client, topic, value=LARGE):
    """Returns the time that it is told to wait."""
    reply = client.call(produce_request(topic, batch(value)), 9)
    succeeded(reply.responses[0].partition_responses[0])
    return reply.throttle_time_ms


def has_reply(client):
    return bool(select.select([client.socket], [], [], 0)[0])


@pytest.mark.parametrize("acks", [-1, 0])
def test_a_producer_over_its_quota_is_muted_and_the_others_are_not(
    client, connect_as, name, topic, acks
):
    set_quota(client, {"client-id": name}, producer_byte_rate=TRICKLE)
    limited = connect_as(name)
    assert produce(limited, topic, b"within the burst") == 0
    limited.send(produce_request(topic, batch(LARGE), acks=acks), 9, answered=bool(acks))
    if acks:
        assert 980_000 < limited.receive().throttle_time_ms < 1_000_000
    wait_until(lambda: client.end_offset(topic) == 2)
    limited.send(produce_request(topic, batch(b"unheard")), 9)

    assert [produce(client, topic) for _ in range(20)] == [0] * 20
    assert client.end_offset(topic) == 22 and not has_reply(limited)
    assert produce(connect_as(name), topic, b"on another connection") > 0


def test_a_muted_connection_is_heard_again(client, connect_as, name, topic):
    set_quota(client, {"client-id": name}, producer_byte_rate=100_000)
    limited = connect_as(name)
    wait_until(lambda: produce(limited, topic, b"x" * 35_000))
    end = client.end_offset(topic)
    for value in (b"a", b"b", b"c"):
        limited.send(produce_request(topic, batch(value)), 9)
    offsets = [limited.receive().responses[0].partition_responses[0].base_offset for _ in "abc"]
    assert offsets == [end, end + 1, end + 2]


@pytest.mark.cordwood_only("Kafka lets the wait run out")
def test_lifting_a_quota_ends_the_wait(client, connect_as, name, topic):
    set_quota(client, {"client-id": name}, producer_byte_rate=1)
    assert produce(limited := connect_as(name), topic) > 0
    remove_quotas(client)
    assert produce(limited, topic) == 0


def test_the_most_specific_quota_applies(client, connect_as, name, topic):
    users, clients = ({"user": "ANONYMOUS"}, {"user": None}, {}), (name, None, "")
    order = [user | ({} if of == "" else {"client-id": of}) for user in users for of in clients]
    order.remove({})
    while order:
        first, *rest = order
        for own, others in ((FLOOD, TRICKLE), (TRICKLE, FLOOD)):
            lower = (alteration(each, producer_byte_rate=others) for each in rest)
            set_quotas(client, alteration(first, producer_byte_rate=own), *lower)
            assert bool(produce(connect_as(name), topic)) == (own == TRICKLE), first
        set_quota(client, order.pop(0), producer_byte_rate=None)


def test_a_users_clients_share_a_quota_and_a_default_is_for_each(client, connect_as, topic):
    set_quota(client, {"client-id": None}, producer_byte_rate=TRICKLE)
    assert produce(connect_as(unique()), topic) > 0
    assert produce(connect_as(unique()), topic, b"small") == 0
    set_quota(client, {"user": "ANONYMOUS"}, producer_byte_rate=TRICKLE)
    assert produce(connect_as(unique()), topic) > 0
    assert produce(connect_as(unique()), topic, b"small") > 0


def test_a_consumer_over_its_quota_is_told_and_gets_no_more(client, connect_as, name, topic):
    client.produce(topic, LARGE)
    set_quota(client, {"client-id": name}, consumer_byte_rate=TRICKLE)
    request = fetch_request(topic, {0: 0}, max_wait_ms=TIMEOUT_MS, min_bytes=1)
    assert connect_as(name).call(request, 12).throttle_time_ms > 900_000
    again = connect_as(name).call(request, 12)
    assert again.throttle_time_ms > 900_000
    assert not any(each.records for found in again.responses for each in found.partitions)
    assert client.values(topic) == [LARGE]


def test_a_client_that_keeps_the_broker_busy_waits_a_second_at_most(client, connect_as, name):
    set_quota(client, {"client-id": name}, request_percentage=1e-6)
    limited = connect_as(name)
    assert wait_until(lambda: limited.call(MetadataRequest(None), 12).throttle_time_ms) == 1000
    assert client.metadata().throttle_time_ms == 0


def test_changes_to_partitions_are_refused_over_the_quota(client, connect_as, name, topic):
    def create(partitions, version):
        request = CreateTopicsRequest([new_topic(unique(), partitions)], TIMEOUT_MS)
        reply = connect_as(name).call(request, version)
        return reply.topics[0].error_code, reply.throttle_time_ms > 0

    set_quota(client, {"client-id": name}, controller_mutation_rate=0.001)
    assert create(2, 7)[0] == ErrorCode.NONE
    refused = ErrorCode.THROTTLING_QUOTA_EXCEEDED
    assert create(1, 7) == (refused, True)
    growing = CreatePartitionsRequest([CreatePartitionsTopic(topic, 2, None)], TIMEOUT_MS)
    assert connect_as(name).call(growing, 3).results[0].error_code == refused
    deleting = DeleteTopicsRequest(topic_names=[topic], timeout_ms=TIMEOUT_MS)
    assert connect_as(name).call(deleting, 5).responses[0].error_code == refused
    assert create(1, 5) == (ErrorCode.NONE, True)  # a version that does not know the refusal
    client.delete_topic(topic)


@pytest.mark.slow_on_kafka
def test_an_address_that_connects_too_often_is_turned_away(broker, client):
    def is_served():
        with broker.connect() as newcomer:
            newcomer.send(MetadataRequest([]), 12)
            return not newcomer.closed_by_broker()

    set_quota(client, {"ip": "192.0.2.1"}, connection_creation_rate=1)
    assert all(is_served() for _ in range(20))
    set_quota(client, {"ip": broker.host}, connection_creation_rate=1)
    assert is_served() and not all(is_served() for _ in range(40))
    assert client.metadata([]).brokers
    wait_until(is_served)


def test_a_real_client_is_told_and_loses_nothing(broker, client, name, topic):
    set_quota(client, {"client-id": name}, producer_byte_rate=100_000, consumer_byte_rate=100_000)
    values, told = [b"%010000d" % number for number in range(105)], []
    settings = {"bootstrap.servers": broker.bootstrap, "client.id": name}
    settings["throttle_cb"] = lambda event: told.append(event.throttle_time)
    producer = Producer(settings | {"batch.size": 50_000})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(30) == 0
    wait_until(lambda: producer.poll(0.01) is not None and any(told))

    consumer, read = Consumer(settings | {"group.id": name}), []
    consumer.assign([TopicPartition(topic, 0, 0)])
    wait_until(lambda: read.extend(consumer.consume(200, 0.05)) or len(read) >= len(values))
    consumer.close()
    assert [each.value() for each in read] == values
