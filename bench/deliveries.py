"""Times single messages, from a producer's send until a consumer that was waiting has them."""

import statistics
import time

from bench.measure import MEDIAN_LATENCY, TAIL_LATENCY, Figures
from bench.replay import Channel, OnReply

DELIVERIES = 2_000


def time_deliveries(producer: Channel, consumer: Channel, count: int, on_reply: OnReply) -> Figures:
    microseconds = []

    def arrive(reply: memoryview) -> None:
        microseconds.append((time.perf_counter() - started) * 1e6)
        on_reply(reply)  # the client's work, which is not timed

    for _ in range(count):
        consumer.send(1)
        time.sleep(0.001)  # for the fetch to start waiting
        started = time.perf_counter()
        producer.send(1)
        while consumer.unanswered:
            consumer.receive(arrive)
        while producer.unanswered:
            producer.receive(None)
    percentiles = statistics.quantiles(microseconds, n=100, method="inclusive")
    return {MEDIAN_LATENCY: percentiles[49], TAIL_LATENCY: percentiles[98]}
