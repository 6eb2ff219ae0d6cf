"""The producers of confluent-kafka and aiokafka, with their own defaults."""

import asyncio
from collections.abc import Sequence
from random import Random

import aiokafka
import confluent_kafka

from bench.measure import Figures, Round, expect
from harness.waiting import DEADLINE

PARTITIONS = 12
RECORD_BYTES = 1000


def confluent_producer(this: Round) -> Figures:
    records = _records(this.scaled(150_000))
    errors: list[confluent_kafka.KafkaError] = []
    with this.topic(PARTITIONS) as topic:
        producer = confluent_kafka.Producer(
            {
                "bootstrap.servers": this.broker.bootstrap,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: errors.append(error),
            }
        )
        producer.list_topics(topic, DEADLINE)
        with this.timed(len(records) * RECORD_BYTES) as cost:
            for key, value in records:
                while True:
                    try:
                        producer.produce(topic, value, key)
                        break
                    except BufferError:
                        producer.poll(0.001)
            unsent = producer.flush(DEADLINE)
        del producer  # which closes its connections
        expect(unsent + len(errors), 0, f"failed records {errors[:1]}")
        this.expect_stored(topic, PARTITIONS, len(records))
    return cost.of_bytes(len(records) * RECORD_BYTES)


def aiokafka_producer(this: Round) -> Figures:
    records = _records(this.scaled(30_000))

    async def produce(topic: str) -> Figures:
        async with aiokafka.AIOKafkaProducer(bootstrap_servers=this.broker.bootstrap) as producer:
            await producer.partitions_for(topic)
            with this.timed(len(records) * RECORD_BYTES) as cost:
                sent = [await producer.send(topic, value, key) for key, value in records]
                await producer.flush()
            await asyncio.gather(*sent)
        return cost.of_bytes(len(records) * RECORD_BYTES)

    with this.topic(PARTITIONS) as topic:
        figures = asyncio.run(produce(topic))
        this.expect_stored(topic, PARTITIONS, len(records))
    return figures


def _records(count: int) -> Sequence[tuple[bytes, bytes]]:
    """Keys and values. The keys spread them over the partitions."""
    random = Random(0)
    values = [random.randbytes(RECORD_BYTES) for _ in range(1000)]
    return [(b"%d" % number, values[number % len(values)]) for number in range(count)]
