"""confluent-kafka's share consumer."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import AcknowledgeType, ShareConsumer

from harness.batches import CODECS
from harness.share import wait_for_lag
from harness.waiting import wait_until

RECORDS = 3000


def test_workers_finish_each_record_once(broker, client, create_topic, group):
    topic, accepted = create_topic(2), []
    for first in range(0, RECORDS, 100):
        values = [b"%d" % number for number in range(first, first + 100)]
        client.produce(topic, *values, partition=first // 100 % 2, codec=CODECS[first // 100 % 5])

    def work(_):
        settings = {"bootstrap.servers": broker.bootstrap, "group.id": group}
        with ShareConsumer(settings | {"share.acknowledgement.mode": "explicit"}) as consumer:
            consumer.subscribe([topic])

            def is_done():
                for message in consumer.poll(0.1):
                    number = int(message.value())
                    if number % 7 == 0 and message.delivery_count() == 1:
                        consumer.acknowledge(message, AcknowledgeType.RELEASE)
                    else:
                        consumer.acknowledge(message, AcknowledgeType.ACCEPT)
                        accepted.append(number)
                assert not any(consumer.commit_sync().values())
                return len(accepted) >= RECORDS

            wait_until(is_done)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(3)))
    assert Counter(accepted) == Counter(range(RECORDS))
    wait_for_lag(client, group)
