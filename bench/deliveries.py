"""Times single messages, from a producer's send until a consumer that was waiting has them."""

import statistics
import time

from bench.measure import MEDIAN_LATENCY, TAIL_LATENCY, Figures
from bench.replay import Channel, OnReply

DELIVERIES = 2_000


def time_deliveries(producer: Channel, consumer: Channel, count: int, on_reply: OnReply) -> Figures:
    microseconds = []
    for _ in range(count):
        consumer.send(1)
        time.sleep(0.001)  # for the fetch to start waiting
        producer.send(1)
        while consumer.unanswered:
            consumer.receive(on_reply)
        microseconds.append((consumer.received_at - producer.sent_at) * 1e6)
        while producer.unanswered:
            producer.receive(None)
    percentiles = statistics.quantiles(microseconds, n=100, method="inclusive")
    return {MEDIAN_LATENCY: percentiles[49], TAIL_LATENCY: percentiles[98]}
