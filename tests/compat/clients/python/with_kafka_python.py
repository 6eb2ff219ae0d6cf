from cli import on_sigterm, run, show
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.structs import OffsetAndMetadata


def produce(bootstrap, topic, value, *codecs):
    for codec in codecs:
        compression = None if codec == "none" else codec
        producer = KafkaProducer(bootstrap_servers=bootstrap, compression_type=compression)
        producer.send(topic, value.encode(), codec.encode()).get()
        producer.close()


def consume(bootstrap, topic, group):
    stopped = on_sigterm()
    knows_transactions = "isolation_level" in KafkaConsumer.DEFAULT_CONFIG
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=100,
        heartbeat_interval_ms=100,
        **({"isolation_level": "read_committed"} if knows_transactions else {}),
    )
    consumer.partitions_for_topic(topic)  # or a short poll can stall: see docs/compatibility.md
    while not stopped.is_set():
        for records in consumer.poll(timeout_ms=100).values():
            for record in records:
                show(record.partition, record.offset, record.key, record.value)
    consumer.close()


def transact(bootstrap, topic, group, ending):
    producer = KafkaProducer(bootstrap_servers=bootstrap, transactional_id=group)
    producer.init_transactions()
    producer.begin_transaction()
    producer.send(topic, ending.encode(), ending.encode()).get()
    offsets = {TopicPartition(topic, 0): OffsetAndMetadata(1, "", -1)}
    producer.send_offsets_to_transaction(offsets, group)
    if ending == "commit":
        producer.commit_transaction()
    else:
        producer.abort_transaction()
    producer.close()


run(produce, consume, transact)
