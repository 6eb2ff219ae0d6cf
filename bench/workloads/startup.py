"""From the launch of a stopped broker to its first acknowledged record."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench.measure import DURATION, Figures, Round
from bench.payloads import random_batch


def startup(this: Round) -> Figures:
    with this.topic() as topic:
        this.broker.stop()
        # `start` polls too coarsely to time by, so it runs beside a client that keeps trying.
        with ThreadPoolExecutor(1) as threads:
            launched = time.perf_counter()
            starting = threads.submit(this.broker.start)
            while not _acknowledges(this, topic):
                if starting.done():
                    starting.result()
                time.sleep(0.005)
            seconds = time.perf_counter() - launched
        this.expect_stored(topic, 1, 1)
    return {DURATION: seconds * 1000}


def _acknowledges(this: Round, topic: str) -> bool:
    try:
        with this.broker.connect() as client:
            return not client.try_produce(topic, random_batch(1, 100)).error_code
    except ConnectionError:
        return False
