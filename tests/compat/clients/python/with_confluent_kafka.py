from cli import on_sigterm, run, show
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition


def check(error, _message=None):
    if error:
        raise KafkaException(error)


def produce(bootstrap, topic, value, *codecs):
    for codec in codecs:
        producer = Producer({"bootstrap.servers": bootstrap, "compression.type": codec})
        producer.produce(topic, value, codec, on_delivery=check)
        producer.flush()


def consume(bootstrap, topic, group):
    stopped = on_sigterm()
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": 100,
            "heartbeat.interval.ms": 100,
        }
    )
    consumer.subscribe([topic])
    while not stopped.is_set():
        if (message := consumer.poll(0.1)) is not None:
            check(message.error())
            show(message.partition(), message.offset(), message.key(), message.value())
    consumer.close()


def transact(bootstrap, topic, group, ending):
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": group})
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": group})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, ending, ending, on_delivery=check)
    producer.flush()
    offsets = [TopicPartition(topic, 0, 1)]
    producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
    if ending == "commit":
        producer.commit_transaction()
    else:
        producer.abort_transaction()
    consumer.close()


run(produce, consume, transact)
