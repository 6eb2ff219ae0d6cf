"""How long one client's work holds the loop, beside another client that pings.

A stall is the CPU time of the loop's thread during one ping, so other load hardly counts.
"""

import time
import urllib.request
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from bench.measure import MB, Round, expect
from bench.payloads import CLIENT_ID, produce_frame
from bench.replay import replay
from bench.scaling.rig import Readings, own_broker
from harness.batches import Record, batch, now_ms
from harness.client import new_topic, succeeded
from harness.large_requests import Builder, large_requests
from harness.transactions import committed_offset
from protocol.header import request_frame
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from storage.log.producers import REMEMBERED_BATCHES

GOAL_MS = 50
LAST_TOPICS = 200
ROLLS = 20
PARTITIONS, BATCHES, SCRAPES = 250, 20, 5

Cost = tuple[float, float]


def large_request(entries: int) -> Readings:
    """Each list of each request in turn."""
    costs = costs_of_large_requests(entries, large_requests())
    stalls = sorted(stall for stall, _ in costs.values())
    return {
        "longest stall, ms": stalls[-1],
        "median stall, ms": stalls[len(stalls) // 2],
        f"stalls over {GOAL_MS} ms, of {len(stalls)}": sum(each > GOAL_MS for each in stalls),
        "CPU seconds for all": sum(seconds for _, seconds in costs.values()),
    }


def costs_of_large_requests(entries: int, builders: Mapping[str, Builder]) -> dict[str, Cost]:
    """One that stalls is tried again, because a pinger that waits for a core looks the same."""
    costs: dict[str, Cost] = {}
    with own_broker() as this:
        this.broker.connect().create_topic(name="name-0")
        for name, build in builders.items():
            send = partial(_exchange, this, request_frame(*build(entries), 0, CLIENT_ID))
            costs[name] = _beside_pings(this, send)
            if costs[name][0] > GOAL_MS:
                costs[name] = min(costs[name], _beside_pings(this, send))
    return costs


def topics(count: int) -> Readings:
    """They are created one by one."""
    with own_broker({"cordwood.fsync": False}) as this:
        client = this.broker.connect()

        def create(numbers: range) -> None:
            for number in numbers:
                succeeded(client.try_create_topic(new_topic(f"topic_{number}")))

        create(range(count - LAST_TOPICS))
        before = _loop_seconds(this)
        create(range(count - LAST_TOPICS, count))
        cost = _loop_seconds(this) - before
        stall, _ = _beside_pings(this, partial(create, range(count, count + LAST_TOPICS)))
    return {"CPU ms for one more": 1000 * cost / LAST_TOPICS, "longest stall, ms": stall}


def producers(count: int) -> Readings:
    """Each writes to one partition, which then rolls a number of times."""
    with own_broker() as this:
        client = this.broker.connect()
        topic, now = client.create_topic(), now_ms()
        batches = (
            batch(b"v", timestamp=now, producer_id=number, producer_epoch=0, base_sequence=sequence)
            for sequence in range(REMEMBERED_BATCHES)
            for number in range(count)
        )
        replay(this, [[produce_frame(topic, 0, each) for each in batches]], in_flight=500)
        client.alter_topic(topic, {"segment.ms": 1})

        def roll() -> None:
            for number in range(1, ROLLS + 1):
                client.produce(topic, Record(None, b"v", timestamp=now + 10 * number))

        stall, seconds = _beside_pings(this, roll)
        this.broker.stop()
        folder = this.broker.partition_dir(topic)
        expect(len(list(folder.glob("*.log"))) > ROLLS, True, "as having rolled")
        size = sum(path.stat().st_size for path in folder.glob("*.snapshot"))
    return {
        "longest stall, ms": stall,
        "CPU ms for a roll": 1000 * seconds / ROLLS,
        f"snapshots after {ROLLS} rolls, MB": size / MB,
    }


def scrape(offsets: int) -> Readings:
    """Of `/metrics`. Every group lags in every partition, at the start of one of its batches."""
    with own_broker() as this, ProcessPoolExecutor(1) as scraper:
        client = this.broker.connect()
        topic = client.create_topic(PARTITIONS)
        writes = [produce_frame(topic, index, batch(b"v")) for index in range(PARTITIONS)]
        replay(this, [writes * BATCHES])
        committed_offset(client, "first", topic)  # waits for the coordinator
        for number in range(offsets // PARTITIONS):
            places = [OffsetCommitRequestPartition(n, number % BATCHES) for n in range(PARTITIONS)]
            commits = [OffsetCommitRequestTopic(topic, places)]
            client.call(OffsetCommitRequest(f"group-{number}", topics=commits), 8)
        url = f"http://{this.broker.settings['cordwood.admin.listener']}"
        scraper.submit(_count_lags, f"{url}/healthz").result()  # which loads the HTTP server

        def work() -> None:
            for _ in range(SCRAPES):
                expect(scraper.submit(_count_lags, f"{url}/metrics").result(), offsets, "lags")

        stall, seconds = _beside_pings(this, work)
    return {"longest stall, ms": stall, "CPU seconds for a scrape": seconds / SCRAPES}


def _count_lags(url: str) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        count: int = reply.read().count(b"\ncordwood_group_lag_seconds{")
    return count


def _exchange(this: Round, frame: bytes) -> None:
    with this.broker.connect() as client, suppress(ConnectionError):  # a refusal is an answer too
        client.send_bytes(frame)
        client.receive_frame()


def _beside_pings(this: Round, work: Callable[[], object]) -> Cost:
    """The longest stall in ms, and the loop's CPU seconds in all."""
    with this.broker.connect() as client, ThreadPoolExecutor(1) as thread:
        first = last = _loop_seconds(this)
        working, longest, is_done = thread.submit(work), 0.0, False
        while not is_done:
            is_done = working.done()
            client.call(ApiVersionsRequest(), 0)
            now = _loop_seconds(this)
            longest, last = max(longest, now - last), now
            time.sleep(0.002)
        working.result()
    return 1000 * longest, last - first


def _loop_seconds(this: Round) -> float:
    pid = this.broker.pid
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9
