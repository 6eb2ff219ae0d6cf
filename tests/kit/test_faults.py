"""Injected faults, on the wire and as real clients meet them."""

from importlib import import_module
from typing import get_args, get_origin, get_type_hints

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from msgspec import Struct, to_builtins

from broker.requests.registry import SERVED
from cordwood import BrokerError
from harness.batches import batch
from harness.client import fetch_request, produce_request
from harness.waiting import wait_until
from protocol.api_keys import ApiKey
from protocol.errors import ErrorCode
from protocol.messages.fetch import FetchRequest
from protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchRequestTopics,
)

NOT_LEADER = ErrorCode.NOT_LEADER_OR_FOLLOWER
STRIKABLE = [api for api in SERVED if not api.name.startswith("SASL")]
# These have no code that could refuse the request as a whole.
NO_PLACE = {(ApiKey.DESCRIBE_LOG_DIRS, version) for version in range(3)}


def sample(kind):
    """Every list has one entry, every text is "sample" and every bare number is 7."""
    if members := [each for each in get_args(kind) if each is not type(None)]:
        return [sample(members[0])] if get_origin(kind) is list else sample(members[0])
    if issubclass(kind, Struct):
        hints = get_type_hints(kind)
        values = {name: sample(hints[name]) for name in kind.__struct_fields__}
        return kind(**{name: value for name, value in values.items() if value is not None})
    return {str: "sample", int: 7}.get(kind)


def refused_entries(value, code, above=()):
    """For each entry with that code: its plain values, and those of the entries around it."""
    if isinstance(value, list):
        return [found for each in value for found in refused_entries(each, code, above)]
    if not isinstance(value, dict):
        return []
    here = (*above, *(each for each in value.values() if isinstance(each, str | int)))
    own = [here] if code in (value.get("error_code"), value.get("partition_error_code")) else []
    return own + refused_entries(list(value.values()), code, here)


@pytest.mark.parametrize("api", STRIKABLE, ids=lambda api: api.name)
def test_an_error_reaches_every_version_of_every_api(kit, client, api):
    title, code = api.name.title().replace("_", ""), ErrorCode.BROKER_NOT_AVAILABLE
    kind = getattr(import_module(f"protocol.messages.{api.name.lower()}"), f"{title}Request")
    request = sample(kind)
    if api == ApiKey.FETCH:
        request.session_epoch = -1
    fault = kit.inject(title, error=code.name, times=None)
    versions = range(SERVED[api][0], SERVED[api][1] + 1)
    for version in versions:
        reply = client.call(request, version)
        found = refused_entries(to_builtins(reply, enc_hook=bytes), code)
        assert len(found) == ((api, version) not in NO_PLACE), (version, reply)
        is_nested = found and getattr(reply, "error_code", 0) != code
        if api == ApiKey.ALTER_CLIENT_QUOTAS:
            assert reply.entries[0].entity == request.entries[0].entity
        elif is_nested and "ACLS" not in api.name:  # whose answers go by position
            assert "sample" in found[0] or 7 in found[0], (version, reply)
    assert fault.fired == sum((api, version) not in NO_PLACE for version in versions)
    assert not list(kit.data_dir.glob("sample-*"))


def test_an_error_lasts_its_times_and_stores_nothing(kit, client, topic):
    fault = kit.inject("Produce", error="NOT_LEADER_OR_FOLLOWER", times=2)
    assert fault.fired == 0
    results = [client.try_produce(topic, batch(b"value")) for _ in range(3)]
    assert [(each.error_code, each.base_offset) for each in results] == [
        (NOT_LEADER, -1),
        (NOT_LEADER, -1),
        (0, 0),
    ]
    assert fault.fired == 2


def test_narrowing_spares_other_topics_and_clients(kit, connect, topic):
    fault = kit.inject("Produce", error=NOT_LEADER.name, topic=topic, client_id="victim")
    victim = connect("victim")
    connect("other").produce(topic, b"spared")
    victim.produce("initial", b"spared")
    both = produce_request(topic, batch(b"struck"))
    both.topic_data += produce_request("initial", batch(b"spared too")).topic_data
    reply = victim.call(both)
    codes = {each.name: each.partition_responses[0].error_code for each in reply.responses}
    assert codes == {topic: NOT_LEADER, "initial": 0} and fault.fired == 1
    assert victim.values(topic) == [b"spared"]
    assert victim.values("initial") == [b"spared", b"spared too"]


def test_metadata_still_lists_brokers_and_other_topics(kit, client, topic):
    fault = kit.inject("Metadata", error="LEADER_NOT_AVAILABLE", topic=topic, times=None)
    assert not client.metadata([]).topics and fault.fired == 0
    for version in (0, 12):
        everything = client.metadata([] if version == 0 else None, version=version)
        assert {each.name: each.error_code for each in everything.topics} == {
            "initial": 0,
            topic: 5,
        }
        one = client.metadata([topic], version=version)
        assert one.brokers and [each.error_code for each in one.topics] == [5]


def test_offset_fetch_has_errors_of_groups_and_of_partitions(kit, client, topic):
    asked = OffsetFetchRequestGroup("g", topics=[OffsetFetchRequestTopics(topic, [0])])
    kit.inject("OffsetFetch", error="NOT_COORDINATOR")
    kit.inject("OffsetFetch", error="UNSTABLE_OFFSET_COMMIT", topic=topic)
    first, second = (client.call(OffsetFetchRequest(groups=[asked])).groups[0] for _ in range(2))
    assert (first.error_code, first.topics) == (ErrorCode.NOT_COORDINATOR, [])
    assert second.error_code == 0
    assert second.topics[0].partitions[0].error_code == ErrorCode.UNSTABLE_OFFSET_COMMIT


def test_a_fetch_session_does_not_hide_a_topic(kit, client, topic):
    opening = fetch_request(topic, {0: 0}, session_epoch=0)
    opening.topics[0].topic_id = client.metadata([topic]).topics[0].topic_id
    session = client.call(opening).session_id
    fault = kit.inject("Fetch", error=NOT_LEADER.name, topic=topic)
    evicted = client.call(FetchRequest(session_id=session, session_epoch=1))
    assert evicted.error_code == ErrorCode.FETCH_SESSION_ID_NOT_FOUND and fault.fired == 0
    assert client.call(opening).responses[0].partitions[0].error_code == NOT_LEADER
    assert client.call(opening).session_id and fault.fired == 1


def test_a_waiting_fetch_does_not_escape_a_fault(kit, client, topic):
    arrival = kit.inject("Fetch", delay=0)
    client.send(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=3_600_000), 12)
    wait_until(lambda: arrival.fired)
    kit.inject("Fetch", delay=3600)
    assert not client.receive().responses[0].partitions[0].records


@pytest.mark.parametrize(("drop", "stored"), [("request", []), ("response", [b"value"])])
def test_a_drop_closes_the_connection(kit, connect, client, topic, drop, stored):
    kit.inject("Produce", drop=drop)
    client.send(produce_request(topic, batch(b"value")))
    assert client.closed_by_broker()
    assert connect().values(topic) == stored


def test_an_error_closes_a_connection_that_wants_no_answer(kit, client, topic):
    kit.inject("Produce", error=NOT_LEADER.name)
    client.send(produce_request(topic, batch(b"value"), acks=0), answered=False)
    assert client.closed_by_broker()


def test_a_delay_keeps_the_records_and_their_order(kit, connect, client, topic):
    fault = kit.inject("Produce", delay=3600)
    for value in (b"held", b"behind it"):
        client.send(produce_request(topic, batch(value)))
    wait_until(lambda: fault.fired)
    connect().produce(topic, b"overtaking" * 50)  # through the same buffer
    fault.remove()
    client.receive(), client.receive()
    assert client.values(topic) == [b"overtaking" * 50, b"held", b"behind it"]
    assert fault.fired == 1


@pytest.mark.parametrize(
    ("api", "arguments", "complaint"),
    [
        ("Prodcue", {"drop": "request"}, "nearest is Produce"),
        ("Produce", {"error": "NOT_LEADER_FOR_PARTITION"}, "no error 'NOT_LEADER_FOR"),
        ("Produce", {"error": "NONE"}, "no error 'NONE'"),
        ("Produce", {}, "needs an error, a drop or a delay"),
        ("Produce", {"drop": "ack"}, "drop"),
        ("Produce", {"drop": "request", "error": "CORRUPT_MESSAGE"}, "not both"),
        ("Produce", {"delay": -1}, "delay_ms"),
        ("Produce", {"delay": 1, "times": 0}, "times"),
        ("Produce", {"delay": 1, "topic": ""}, "empty"),
        ("Heartbeat", {"delay": 1, "topic": "events"}, "cannot be narrowed by topic"),
        ("SaslHandshake", {"delay": 1}, "wrong password"),
    ],
)
def test_a_fault_that_could_never_fire_is_refused(kit, api, arguments, complaint):
    with pytest.raises(BrokerError, match=complaint):
        kit.inject(api, **arguments)


async def test_a_real_client_understands_the_errors_and_recovers(kit, topic):
    errors = {
        "Produce": "NOT_LEADER_OR_FOLLOWER",
        "Fetch": "NOT_LEADER_OR_FOLLOWER",
        "ListOffsets": "NOT_LEADER_OR_FOLLOWER",
        "InitProducerId": "COORDINATOR_LOAD_IN_PROGRESS",
        "FindCoordinator": "COORDINATOR_NOT_AVAILABLE",
        "JoinGroup": "COORDINATOR_LOAD_IN_PROGRESS",
        "SyncGroup": "REBALANCE_IN_PROGRESS",
        "OffsetFetch": "COORDINATOR_LOAD_IN_PROGRESS",
        "OffsetCommit": "COORDINATOR_LOAD_IN_PROGRESS",
    }
    faults = {api: kit.inject(api, error=error) for api, error in errors.items()}
    options = {"bootstrap_servers": kit.bootstrap_servers, "retry_backoff_ms": 10}
    async with AIOKafkaProducer(enable_idempotence=True, **options) as producer:
        await producer.send_and_wait(topic, b"value")
    options |= {"group_id": "g", "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(topic, **options) as consumer:
        assert (await consumer.getone()).value == b"value"
        await consumer.commit()
    kit.wait_until_caught_up("g", timeout=0)
    assert {api: fault.fired for api, fault in faults.items()} == dict.fromkeys(errors, 1)
