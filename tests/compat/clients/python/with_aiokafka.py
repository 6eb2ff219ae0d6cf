import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from cli import on_sigterm, run, show


async def produce(bootstrap, topic, value, *codecs):
    for codec in codecs:
        compression = None if codec == "none" else codec
        async with AIOKafkaProducer(
            bootstrap_servers=bootstrap, compression_type=compression
        ) as producer:
            await producer.send_and_wait(topic, value.encode(), codec.encode())


async def consume(bootstrap, topic, group):
    stopped = on_sigterm()
    async with AIOKafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        auto_commit_interval_ms=100,
        heartbeat_interval_ms=100,
    ) as consumer:
        while not stopped.is_set():
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record in records:
                    show(record.partition, record.offset, record.key, record.value)


async def transact(bootstrap, topic, group, ending):
    async with AIOKafkaProducer(bootstrap_servers=bootstrap, transactional_id=group) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(topic, ending.encode(), ending.encode())
        await producer.send_offsets_to_transaction({TopicPartition(topic, 0): 1}, group)
        if ending == "commit":
            await producer.commit_transaction()
        else:
            await producer.abort_transaction()


asyncio.run(run(produce, consume, transact))
