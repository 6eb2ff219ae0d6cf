"""Many partitions, connections and groups."""

import resource
from contextlib import ExitStack

from bench.measure import cpu_seconds, expect
from bench.payloads import random_batch
from bench.scaling.rig import Limited, Readings, at_rest, own_broker, seconds_of
from harness.client import fetch_request, succeeded
from protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from protocol.messages.sync_group import SyncGroupRequest

HOUR_MS = 3_600_000
ROUND_TRIPS = 3_000


def partitions(count: int) -> Readings:
    with own_broker(kind=Limited) as this:
        client, records = this.broker.connect(), random_batch(1, 100)
        topic = client.create_topic(count)
        for index in range(count):
            succeeded(client.try_produce(topic, records, index))
        readings = at_rest(this)
        this.broker.stop()
        readings["clean start, ms"] = 1000 * seconds_of(this.broker.start)
        this.expect_stored(topic, count, count)
    return readings


def connections(count: int) -> Readings:
    """Each waits in a fetch."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2 * count + 1024), hard))
    with own_broker() as this, ExitStack() as open_clients:
        topic = this.broker.connect().create_topic()
        clients = [open_clients.enter_context(this.broker.connect()) for _ in range(count)]
        for client in clients:
            client.send(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=HOUR_MS), 12)
        readings = at_rest(this)
        this.broker.connect().produce(topic, b"wakes them all")
        woken = sum(bool(each.receive().responses[0].partitions[0].records) for each in clients)
    expect(woken, count, "answered fetches")
    return readings


def groups(count: int) -> Readings:
    """Each is stable, with one member."""
    with own_broker() as this:
        client, protocols = this.broker.connect(), [JoinGroupRequestProtocol("range", b"")]
        for number in range(count):
            request = JoinGroupRequest(f"group-{number}", HOUR_MS // 4, HOUR_MS // 4)
            request.protocol_type, request.protocols = "bench", protocols
            joined = succeeded(client.call(request, 3))
            sync = SyncGroupRequest(request.group_id, joined.generation_id, joined.member_id)
            succeeded(client.call(sync, 3))
        return at_rest(this)


def fetch_session(count: int) -> Readings:
    """A consumer waits on all partitions, and one of them gets records."""
    with own_broker() as this:
        writer, reader, records = this.broker.connect(), this.broker.connect(), random_batch(1, 100)
        topic = writer.create_topic(count)
        everything = fetch_request(topic, dict.fromkeys(range(count), 0), session_epoch=0)
        session = succeeded(reader.call(everything, 12)).session_id
        before, read = cpu_seconds(this.broker), 0
        for offset in range(ROUND_TRIPS):
            request = fetch_request(topic, {0: offset}, min_bytes=1, max_wait_ms=HOUR_MS)
            request.session_id, request.session_epoch = session, offset + 1
            reader.send(request, 12)
            succeeded(writer.try_produce(topic, records))
            read += len(succeeded(reader.receive()).responses[0].partitions[0].records)
        cost = cpu_seconds(this.broker) - before
    expect(read, ROUND_TRIPS * len(records), "bytes fetched")
    return {"a write and its fetch, CPU µs": cost / ROUND_TRIPS * 1e6}
