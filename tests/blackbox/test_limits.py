"""Clients that ask too much get a refusal or back-pressure, and others are still served."""

import struct
import threading
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from harness.batches import batch
from harness.brokers import Cordwood, launch_cordwood
from harness.client import fetch_request, new_topic, succeeded, unique_name
from harness.segments import ROLLING, write_segments
from harness.waiting import wait_until
from harness.wire import frame, request_header
from protocol.errors import ErrorCode
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from protocol.messages.describe_groups import DescribeGroupsRequest
from protocol.messages.describe_producers import DescribeProducersRequest
from protocol.messages.describe_producers import TopicRequest as ProducersTopic
from protocol.messages.describe_transactions import DescribeTransactionsRequest
from protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchRequestTopics,
)

pytestmark = pytest.mark.cordwood_only("Kafka leaves most of these unbounded")

MIB = 1 << 20
MAX_FRAME, BUFFERED, MAX_DECOMPRESSED = 16 * MIB, 24 * MIB, 8 * MIB
LIMITS = {
    "socket.request.max.bytes": MAX_FRAME,
    "queued.max.request.bytes": BUFFERED,
    "max.decompressed.message.bytes": MAX_DECOMPRESSED,
}
ALLOWED_GROWTH = 80 * MIB
MILLION = 1_000_000
FETCH, METADATA, API_VERSIONS, DESCRIBE_CONFIGS = 1, 3, 18, 32


@pytest.fixture(scope="module")
def broker(broker_starter):
    with broker_starter(Cordwood) as start:
        yield start(LIMITS)


@pytest.fixture
def bystander(broker, connect):
    """Call it to show that others are served. The broker's memory is watched meanwhile."""
    client = connect()
    topic = client.create_topic()

    def is_served():
        offset = client.produce(topic, b"still here")
        assert client.fetch_all(topic, start=offset)[0].value == b"still here"

    process, done = psutil.Process(broker.pid), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield is_served
        is_served()
    finally:
        done.set()
        watcher.join()
    assert max(sizes) - sizes[0] < ALLOWED_GROWTH


def raw_request(key, version, body):
    return frame(request_header(key, version, 1, None, flexible=False) + body)


def send_what_fits(client, data):
    """Until the broker stops reading, or hangs up. Returns how much it took."""
    client.socket.settimeout(0.3)
    sent, view = 0, memoryview(data)
    with suppress(TimeoutError, ConnectionError):
        while sent < len(data):
            sent += client.socket.send(view[sent : sent + MIB])
    client.socket.settimeout(90)
    return sent


def is_refused(client, data):
    with suppress(ConnectionError):
        client.send_bytes(data)
    return client.closed_by_broker()


def test_a_frame_is_refused_by_its_length_alone(client, connect, topic, bystander):
    assert is_refused(connect(), struct.pack(">i", MAX_FRAME + 1))
    payload = client.prepare(ApiVersionsRequest(), 0)
    client.send_bytes(frame(payload.ljust(MAX_FRAME, b"\0")))
    succeeded(client.receive())


def array(count, element):
    return struct.pack(">i", count) + element * count


@pytest.mark.parametrize(
    ("key", "version", "make_body"),
    [
        (METADATA, 1, lambda: struct.pack(">i", 2**31 - 1)),
        (METADATA, 1, lambda: array(MILLION, b"\0\1t")),
        (DESCRIBE_CONFIGS, 1, lambda: array(MILLION, b"\2\0\1t\xff\xff\xff\xff") + b"\0"),
        (
            FETCH,
            4,
            lambda: b"\xff" * 4 + bytes(13) + array(1, b"\0\1t" + array(999_999, bytes(16))),
        ),
    ],
    ids=["a count alone", "Metadata", "DescribeConfigs", "Fetch"],
)
def test_a_request_for_a_million_things_is_refused(client, bystander, key, version, make_body):
    assert is_refused(client, raw_request(key, version, make_body()))


@pytest.mark.parametrize(
    "repeating",
    [
        lambda times: DescribeGroupsRequest(["g"] * times),
        lambda times: ConsumerGroupDescribeRequest(["g"] * times),
        lambda times: DescribeTransactionsRequest(["t"] * times),
        lambda times: DescribeProducersRequest([ProducersTopic("t", [0])] * times),
        lambda times: OffsetFetchRequest(
            groups=[OffsetFetchRequestGroup("g", topics=None)] * times
        ),
        lambda times: OffsetFetchRequest(
            groups=[
                OffsetFetchRequestGroup("g", topics=[OffsetFetchRequestTopics("t", [0] * times)])
            ]
        ),
    ],
)
def test_a_small_request_cannot_ask_for_one_large_answer_over_and_over(client, repeating):
    client.call(repeating(3))
    client.send(repeating(1000))
    assert client.closed_by_broker()


def test_a_billion_partitions_are_refused(client, bystander):
    result = client.try_create_topic(new_topic(unique_name(), 1_000_000_000))
    assert result.error_code == ErrorCode.POLICY_VIOLATION


@pytest.mark.parametrize(("codec", "mebibytes"), [("gzip", 9), ("lz4", 9), ("zstd", 120)])
def test_a_decompression_bomb_is_refused(client, topic, bystander, codec, mebibytes):
    bomb = batch(*[bytes(MIB)] * mebibytes, codec=codec)
    result = client.try_produce(topic, bomb)
    assert result.error_code and "max.decompressed.message.bytes" in result.error_message
    assert client.produce(topic, bytes(MAX_DECOMPRESSED - 100), codec=codec) == 0


def test_clients_that_never_read_hold_files_and_not_memory(connect, topic, bystander):
    writer = connect()
    for _ in range(10):
        writer.produce(topic, bytes(MILLION))
    request = fetch_request(topic, {0: 0}, partition_max_bytes=20 * MIB)
    deaf = [connect() for _ in range(20)]
    for client in deaf * 10:
        client.send(request, 12)
    bystander()
    for _ in range(10):
        assert len(deaf[0].receive().responses[0].partitions[0].records) > 10 * MILLION


def test_a_million_pipelined_requests_meet_back_pressure(client, bystander):
    # With a long client id they are more than Linux's socket buffers hold, which is up to 36 MiB.
    requests = frame(request_header(API_VERSIONS, 0, 1, "c" * 64, flexible=False)) * MILLION
    assert send_what_fits(client, requests) < len(requests)
    bystander()
    assert len({client.receive_frame() for _ in range(1000)}) == 1


def test_a_frame_that_trickles_in_gives_way_when_memory_runs_out(connect, bystander):
    slow, prompt = connect(), connect()
    slow.send_bytes(struct.pack(">i", MAX_FRAME))
    bystander()
    large = frame(prompt.prepare(ApiVersionsRequest(), 0).ljust(MAX_FRAME, b"\0"))
    (sender := threading.Thread(target=prompt.send_bytes, args=[large])).start()

    def trickle_is_refused():
        bystander()
        return not send_what_fits(slow, b"\0")

    wait_until(trickle_is_refused)
    sender.join()
    succeeded(prompt.receive())


def test_parked_requests_count_against_the_memory_for_all(broker, connect, topic, bystander):
    parked = [connect() for _ in range(3)]
    for client in parked:
        payload = client.prepare(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=10**9), 12)
        client.send_bytes(frame(payload.ljust(10 * MIB, b"\0")))
        bystander()
    assert parked[0].closed_by_broker()
    connect().produce(topic, b"news")
    assert parked[-1].receive().responses[0].partitions[0].records


def test_repeated_errors_are_logged_a_few_times(broker, connect):
    before, began = len(broker.events("connection closed")), time.monotonic()
    for _ in range(200):
        with connect() as client:
            assert is_refused(client, frame(b"nonsense"))
    windows = (time.monotonic() - began) // 10 + 2
    assert len(broker.events("connection closed")) - before <= 10 * windows


def is_accepted(client):
    with suppress(ConnectionError):
        return succeeded(client.call(ApiVersionsRequest(), 0))
    return False


@pytest.mark.parametrize("setting", ["max.connections", "max.connections.per.ip"])
def test_connections_beyond_a_limit_are_closed(start_broker, setting):
    broker = start_broker({setting: 2})
    first, second = broker.connect(), broker.connect()
    assert is_accepted(first) and is_accepted(second) and not is_accepted(broker.connect())
    assert setting in broker.events("connection closed")[0]["reason"]
    first.close()
    wait_until(lambda: is_accepted(broker.connect()))
    assert is_accepted(second)


def test_a_silent_connection_is_closed_and_a_busy_one_is_not(start_broker):
    broker = start_broker({"connections.max.idle.ms": 1500})
    busy, silent, half_sent = broker.connect(), broker.connect(), broker.connect()
    half_sent.send_bytes(b"\0\0\1\0ab")
    for client in (silent, half_sent):
        client.socket.setblocking(False)

        def is_closed(client=client):
            assert is_accepted(busy)
            with suppress(BlockingIOError):
                return client.closed_by_broker()

        wait_until(is_closed)


class ShortOfDescriptors(Cordwood):
    LIMIT = 96

    def _launch(self):
        limited = ["sh", "-c", f'ulimit -n {self.LIMIT} && exec "$@"', "sh"]
        arguments = ["serve", self._settings_path]
        return launch_cordwood(arguments, self.log_path, cwd=self.home, prefix=limited)


def test_more_partitions_and_clients_than_descriptors_take_nothing_offline(broker_starter):
    with broker_starter(ShortOfDescriptors) as start, ExitStack() as crowd:
        broker = start()
        client = broker.connect()
        wide = client.create_topic(ShortOfDescriptors.LIMIT)
        rolling = client.create_topic(config=ROLLING | {"flush.messages": 1})
        others = [crowd.enter_context(broker.connect()) for _ in range(2 * broker.LIMIT)]
        assert not is_accepted(others[-1])
        write_segments(client, rolling, [[b"a"]] * 10)
        for index in range(broker.LIMIT):
            client.produce(wide, b"a", partition=index)
        everything = client.call(fetch_request(wide, dict.fromkeys(range(broker.LIMIT), 0)), 12)
        assert all(succeeded(each).records for each in everything.responses[0].partitions)
        crowd.close()
        wait_until(lambda: is_accepted(broker.connect()))
        assert not broker.events("partition offline")
