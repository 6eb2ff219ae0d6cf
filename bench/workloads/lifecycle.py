"""A broker's memory, its start, and how soon its followers replace it."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bench.measure import DURATION, IDLE_MEMORY, LOADED_MEMORY, Figures, Round, resident_mb
from bench.payloads import random_batch
from bench.workloads.mixed import large_requests, small_requests
from harness.waiting import DEADLINE


def memory(this: Round) -> Figures:
    """Of a broker that has just started, and after both kinds of mixed traffic."""
    idle = resident_mb(this.broker)
    small_requests(replace(this, scale=this.scale / 3))
    large_requests(this)
    return {IDLE_MEMORY: idle, LOADED_MEMORY: resident_mb(this.broker)}


def startup(this: Round) -> Figures:
    """From the launch of a stopped broker to its first acknowledged record."""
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


def failover(this: Round) -> Figures:
    """From the leader's kill -9 until a follower takes a write. The leader stays dead."""
    topic, records = this.create_topic(), random_batch(1, 100)
    this.broker.connect().produce(topic, b"reaches the followers")
    survivors = [each.connect() for each in this.followers]
    killed = time.perf_counter()
    this.broker.kill()
    while all(client.try_produce(topic, records).error_code for client in survivors):
        if time.perf_counter() > killed + DEADLINE:
            raise TimeoutError(f"{this.broker.name} found no new leader")
        time.sleep(0.01)
    return {DURATION: (time.perf_counter() - killed) * 1000}


def _acknowledges(this: Round, topic: str) -> bool:
    try:
        with this.broker.connect() as client:
            return not client.try_produce(topic, random_batch(1, 100)).error_code
    except ConnectionError:
        return False
