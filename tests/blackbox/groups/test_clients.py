"""Real clients share a topic, hand it over, and change protocols while they run."""

import asyncio
import threading
from contextlib import contextmanager

import aiokafka
import confluent_kafka
import kafka
import pytest
from confluent_kafka.admin import AdminClient

from harness.client import unique_name
from harness.waiting import DEADLINE, eventually, wait_until
from tests.blackbox.groups.members import describe, describe_consumers, listed, offsets

EAGER = {"partition.assignment.strategy": "range", "heartbeat.interval.ms": 50}
COOPERATIVE = EAGER | {"partition.assignment.strategy": "cooperative-sticky"}
UNIFORM = {"group.protocol": "consumer"}
RANGE = UNIFORM | {"group.remote.assignor": "range"}
PARTITIONS = [0, 1, 2, 3]


@pytest.fixture
def topic(create_topic):
    return create_topic(len(PARTITIONS))


class Fleet:
    """confluent-kafka consumers in one group. No partition may ever have two owners."""

    def __init__(self, broker, group):
        self.settings = {
            "bootstrap.servers": broker.bootstrap,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 20,
        }
        self.owned = {}
        self.revoked = []
        self.values = []

    def add(self, topic, settings):
        consumer = confluent_kafka.Consumer(self.settings | settings)
        self.owned[consumer] = set()
        consumer.subscribe([topic], on_assign=self._assign, on_revoke=self._revoke)
        return consumer

    def close(self, *consumers):
        for consumer in consumers or list(self.owned):
            consumer.close()
            del self.owned[consumer]

    def poll(self):
        for consumer in self.owned:
            self.values += [m.value() for m in consumer.consume(10, 0) if not m.error()]
        return self

    def share(self, *counts):
        wait_until(lambda: [len(each) for each in self.poll().owned.values()] == list(counts))

    def _assign(self, consumer, partitions):
        indexes = {each.partition for each in partitions}
        assert not any(indexes & owned for owned in self.owned.values())
        self.owned[consumer] |= indexes

    def _revoke(self, consumer, partitions):
        self.revoked += [each.partition for each in partitions]
        self.owned[consumer] -= {each.partition for each in partitions}


@pytest.fixture
def fleet(broker, group):
    fleet = Fleet(broker, group)
    yield fleet
    fleet.close()


def produce_everywhere(client, topic, value):
    for partition in PARTITIONS:
        client.produce(topic, value, partition=partition)


@pytest.mark.parametrize(
    ("settings", "revoked"),
    [(EAGER, 4), (COOPERATIVE, 2), (UNIFORM, 2), (RANGE, 2)],
    ids=["eager", "cooperative", "uniform", "range"],
)
def test_confluent_kafka_hands_partitions_over(fleet, client, topic, settings, revoked):
    first = fleet.add(topic, settings)
    produce_everywhere(client, topic, b"before")
    wait_until(lambda: len(fleet.poll().values) == 4)
    fleet.add(topic, settings)
    fleet.share(2, 2)
    assert len(fleet.revoked) == revoked
    fleet.close(first)
    produce_everywhere(client, topic, b"after")
    wait_until(lambda: fleet.poll().values.count(b"after") == 4)
    assert fleet.values.count(b"before") == 4


@pytest.mark.parametrize("settings", [EAGER, UNIFORM], ids=["classic", "consumer"])
def test_a_static_member_restarts_unnoticed(fleet, topic, settings):
    fleet.add(topic, settings | {"group.instance.id": "a"})
    second = fleet.add(topic, settings | {"group.instance.id": "b"})
    fleet.share(2, 2)
    had = set(fleet.owned[second])
    fleet.close(second)
    fleet.revoked.clear()
    second = fleet.add(topic, settings | {"group.instance.id": "b"})
    fleet.share(2, 2)
    assert (fleet.owned[second], fleet.revoked) == (had, [])


def test_the_broker_matches_a_pattern(fleet, client, group):
    topic = client.create_topic(3, name=unique_name("wanted"))
    fleet.add(f"^{topic[:-1]}.", UNIFORM)
    fleet.share(3)
    (member,) = describe_consumers(client, group).members
    assert member.subscribed_topic_regex and not member.subscribed_topic_names


@pytest.mark.parametrize("classic", [EAGER, COOPERATIVE], ids=["eager", "cooperative"])
def test_a_rolling_upgrade_and_its_reversal(fleet, client, group, topic, classic):
    running = fleet.add(topic, classic)
    fleet.share(4)
    for settings, kind in (UNIFORM, "consumer"), (classic, "classic"):
        replacement = fleet.add(topic, settings)
        fleet.share(2, 2)
        fleet.close(running)
        fleet.share(4)
        produce_everywhere(client, topic, kind.encode())
        wait_until(lambda kind=kind: fleet.poll().values.count(kind.encode()) == 4)
        assert listed(client)[group][0] == kind
        running = replacement
    assert len(fleet.values) == 8


@pytest.mark.parametrize("settings", [EAGER, UNIFORM], ids=["classic", "consumer"])
def test_the_admin_client_describes_resets_and_deletes(
    fleet, broker, client, group, topic, settings
):
    admin = AdminClient({"bootstrap.servers": broker.bootstrap})
    fleet.add(topic, settings)
    fleet.share(4)
    (member,) = admin.describe_consumer_groups([group])[group].result(DEADLINE).members
    assert sorted(each.partition for each in member.assignment.topic_partitions) == PARTITIONS
    fleet.close()
    wait_until(lambda: listed(client)[group][1] == "Empty")
    position = [confluent_kafka.TopicPartition(topic, 1, 9)]
    reset = confluent_kafka.ConsumerGroupTopicPartitions(group, position)
    admin.alter_consumer_group_offsets([reset])[group].result(DEADLINE)
    assert offsets(client, group) == {(topic, 1): 9}
    admin.delete_consumer_groups([group])[group].result(DEADLINE)
    assert group not in [each.group_id for each in admin.list_consumer_groups().result().valid]


@pytest.mark.parametrize("settings", [EAGER, UNIFORM], ids=["classic", "consumer"])
def test_a_transaction_commits_for_a_member(fleet, broker, client, group, topic, settings):
    consumer = fleet.add(topic, settings | {"enable.auto.commit": False})
    fleet.share(4)
    address = {"bootstrap.servers": broker.bootstrap}
    producer = confluent_kafka.Producer(address | {"transactional.id": group})
    producer.list_topics(topic, DEADLINE)
    producer.init_transactions(DEADLINE)
    for offset, end in (1, producer.commit_transaction), (2, producer.abort_transaction):
        producer.begin_transaction()
        position = [confluent_kafka.TopicPartition(topic, 0, offset)]
        producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata(), DEADLINE)
        end(DEADLINE)
    assert consumer.committed(position, DEADLINE)[0].offset == 1


@contextmanager
def polling(consumer):
    """kafka-python takes part in a rebalance only from inside `poll`."""
    stop = threading.Event()
    for topic in consumer.subscription():
        consumer.partitions_for_topic(topic)  # or a short poll can stall: see docs/compatibility.md

    def poll():
        while not stop.is_set():
            consumer.poll(20)
        consumer.close()

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield consumer
    finally:
        stop.set()
        thread.join(DEADLINE)


async def test_aiokafka_and_kafka_python_share_a_group(broker, client, group, topic):
    settings = {
        "bootstrap_servers": broker.bootstrap,
        "group_id": group,
        "heartbeat_interval_ms": 50,
        "fetch_max_wait_ms": 20,
        "auto_offset_reset": "earliest",
    }
    async with aiokafka.AIOKafkaConsumer(topic, **settings) as first:
        with polling(kafka.KafkaConsumer(topic, **settings)) as second:
            await eventually(lambda: len(first.assignment()) == len(second.assignment()) == 2)
            assert describe(client, group).protocol_data == "roundrobin"
        await eventually(lambda: len(first.assignment()) == 4)
        produce_everywhere(client, topic, b"value")
        for _ in PARTITIONS:
            await asyncio.wait_for(first.getone(), DEADLINE)
    assert offsets(client, group) == {(topic, index): 1 for index in PARTITIONS}
