"""The three Python clients, with default settings but for what each test is about."""

import aiokafka
import confluent_kafka
import kafka
import pytest

from harness.client import unique_name
from harness.transactions import committed_offset
from harness.waiting import DEADLINE, wait_until

VALUES = [b"one", b"two", b"three"]


@pytest.fixture
def group():
    return unique_name("group")


async def test_aiokafka_writes_and_reads(broker, client, group):
    topic, address = unique_name(), {"bootstrap_servers": broker.bootstrap}
    async with aiokafka.AIOKafkaProducer(**address) as producer:
        for value in VALUES:
            await producer.send_and_wait(topic, value)
    async with aiokafka.AIOKafkaConsumer(
        topic, group_id=group, auto_offset_reset="earliest", **address
    ) as consumer:
        assert [(await consumer.getone()).value for _ in VALUES] == VALUES
    assert committed_offset(client, group, topic) == len(VALUES)


def test_kafka_python_writes_and_reads(broker, client, group):
    topic, address = unique_name(), {"bootstrap_servers": broker.bootstrap}
    producer = kafka.KafkaProducer(**address)
    for value in VALUES:
        producer.send(topic, value)
    producer.close()
    consumer = kafka.KafkaConsumer(topic, group_id=group, auto_offset_reset="earliest", **address)
    assert [next(consumer).value for _ in VALUES] == VALUES
    consumer.close()
    assert committed_offset(client, group, topic) == len(VALUES)


def test_confluent_kafka_writes_and_reads(broker, client, group):
    topic, address = unique_name(), {"bootstrap.servers": broker.bootstrap}
    producer = confluent_kafka.Producer(address)
    for value in VALUES:
        producer.produce(topic, value)
    assert producer.flush(DEADLINE) == 0
    settings = address | {"group.id": group, "auto.offset.reset": "earliest"}
    consumer = confluent_kafka.Consumer(settings)
    consumer.subscribe([topic])
    assert [message.value() for message in consumer.consume(len(VALUES), DEADLINE)] == VALUES
    consumer.close()
    assert committed_offset(client, group, topic) == len(VALUES)


def test_confluent_kafka_goes_on_in_a_topic_that_was_made_anew(broker, client, topic):
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": broker.bootstrap, "enable.idempotence": True}
    )
    for _ in range(2):
        producer.produce(topic, b"one")
        assert producer.flush(DEADLINE) == 0
        assert client.end_offset(topic) == 1
        client.delete_topic(topic)
        client.create_topic(name=topic)


async def test_aiokafka_transacts_and_is_fenced(broker, client, topic, group):
    address = {"bootstrap_servers": broker.bootstrap}
    async with aiokafka.AIOKafkaProducer(transactional_id=group, **address) as zombie:
        await zombie.begin_transaction()
        await zombie.send_and_wait(topic, b"lost")
        async with (
            aiokafka.AIOKafkaProducer(transactional_id=group, **address) as producer,
            producer.transaction(),
        ):
            await producer.send(topic, b"kept")
            offsets = {aiokafka.TopicPartition(topic, 0): 1}
            await producer.send_offsets_to_transaction(offsets, group)
        with pytest.raises(aiokafka.errors.ProducerFenced):
            await zombie.commit_transaction()
    async with aiokafka.AIOKafkaConsumer(
        topic, isolation_level="read_committed", auto_offset_reset="earliest", **address
    ) as consumer:
        assert (await consumer.getone()).value == b"kept"
    wait_until(lambda: committed_offset(client, group, topic) == 1)


def test_confluent_kafka_is_fenced(broker, topic, group):
    settings = {"bootstrap.servers": broker.bootstrap, "transactional.id": group}
    zombie, successor = confluent_kafka.Producer(settings), confluent_kafka.Producer(settings)
    zombie.init_transactions(DEADLINE)
    zombie.begin_transaction()
    zombie.list_topics(topic, DEADLINE)  # else it looks the topic up a second later
    zombie.produce(topic, b"lost")
    zombie.flush(DEADLINE)
    successor.init_transactions(DEADLINE)
    with pytest.raises(confluent_kafka.KafkaException) as raised:
        zombie.commit_transaction(DEADLINE)
    assert raised.value.args[0].code() == confluent_kafka.KafkaError._FENCED
