"""Topics, records, cleanup commands, waits and reset."""

import json
from datetime import timedelta
from http.client import HTTPConnection

import confluent_kafka
import pytest
from aiokafka import AIOKafkaConsumer

import cordwood
from cordwood import BrokerError
from harness.batches import Record, batch, now_ms
from harness.client import produce_request, succeeded
from harness.quotas import quotas, set_quota
from harness.transactions import Transactor, committed_offset
from harness.waiting import DEADLINE, wait_until
from protocol.errors import ErrorCode
from protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from protocol.messages.list_groups import ListGroupsRequest
from protocol.messages.list_transactions import ListTransactionsRequest
from tests.kit.groups import commit, join

BROKER_RESOURCE = 4


def http(kit, method, path):
    connection = HTTPConnection(kit.admin_url.removeprefix("http://"))
    connection.request(method, f"/api/v1{path}")
    response = connection.getresponse()
    answer = response.status, json.load(response)
    connection.close()
    return answer


def test_records_come_back_whole(kit, client):
    kit.create_topic("events", 2)
    stamp, headers = now_ms(), [("trace", b"\xff"), ("empty", None)]
    client.produce("events", Record(b"\0key", None, stamp, headers), partition=1)
    client.produce("events", *[b""] * 10_001, codec="gzip")
    Transactor(client).init().send("events", b"aborted").abort().send("events", b"open")
    *many, last = kit.records("events")
    assert [(each.offset, each.value) for each in many] == [(n, b"") for n in range(10_001)]
    assert last == cordwood.Record(
        partition=1, offset=0, timestamp=stamp, key=b"\0key", value=None, headers=headers
    )
    assert kit.records("events", partition=1) == [last]


def test_refusals_name_their_cause(kit):
    kit.create_topic("events")
    with pytest.raises(BrokerError, match="already exists") as refusal:
        kit.create_topic("events")
    assert refusal.value.code == "TOPIC_ALREADY_EXISTS"
    with pytest.raises(BrokerError, match=r"retention\.ms"):
        kit.create_topic("other", config={"retention.ms": "soon"})
    with pytest.raises(BrokerError, match=r"no topic 'events/roll\?'"):
        kit.records("events/roll?")


def test_cleanup_on_command(kit, client):
    kit.create_topic("users", config={"cleanup.policy": "compact,delete"})
    client.produce("users", Record(b"old", b"0"), timestamp=now_ms() - 8 * 86_400_000)
    assert kit.roll("users")["partitions"][0]["segments"] == 1
    client.produce("users", Record(b"a", b"1"), Record(b"a", b"2"), Record(b"\xff", b"3"))
    (partition,) = kit.explain("users", key="a")["partitions"]
    assert [version["offset"] for version in partition["versions"]] == [1, 2]
    assert kit.explain("users", what_if={"retention.ms": -1})["what_if"] == {"retention.ms": "-1"}
    assert kit.expire("users")["freed_bytes"]
    assert kit.compact("users")["records_removed"] == 1
    assert kit.erase("users", key=b"\xff")["records_removed"] == 1
    assert [(each.key, each.value) for each in kit.records("users")] == [(b"a", b"2")]


def test_caught_up_means_that_nothing_readable_is_left(kit, client):
    group = "read/ers?"
    kit.create_topic("events", 3)
    with pytest.raises(TimeoutError, match="no group"):
        kit.wait_until_caught_up(group, timeout=0)
    client.produce("events", b"one", partition=1)
    Transactor(client).init().send("events", b"kept").commit().send("events", b"not").abort()
    commit(client, group, "events", 1)
    with pytest.raises(TimeoutError, match="events-1 past 0"):
        kit.wait_until_caught_up(group, timeout=timedelta(milliseconds=5))
    commit(client, group, "events", 1, partition=1)
    kit.wait_until_caught_up(group, timeout=0)
    client.produce("initial", b"other")
    with pytest.raises(TimeoutError, match="initial-0"):
        kit.wait_until_caught_up(group, topic="initial", timeout=0)


@pytest.mark.parametrize("partition", [None, 0])
def test_records_of_a_missing_topic_lists_the_others(kit, client, partition):
    kit.create_topic("orders")
    committed_offset(client, "makes an internal topic", "orders")
    listing = "no topic 'order'. It was never created.* The topics are: initial, orders.$"
    with pytest.raises(BrokerError, match=listing) as raised:
        kit.records("order", partition=partition)
    assert raised.value.code == "UNKNOWN_TOPIC_OR_PARTITION"


def test_waiting_for_records(kit, client):
    with pytest.raises(TimeoutError, match="no topic"):
        kit.wait_for_records("events", timeout=0)
    kit.create_topic("events")
    kit.inject("Produce", delay=0.02)
    client.send(produce_request("events", batch(b"a", b"b")))
    assert len(kit.wait_for_records("events")) == 2
    with pytest.raises(TimeoutError, match="2 of 3"):
        kit.wait_for_records("events", 3, timeout=0)


async def test_waiting_for_a_group_on_the_event_loop(kit):
    options = {"bootstrap_servers": kit.bootstrap_servers, "heartbeat_interval_ms": 50}
    first, second = (AIOKafkaConsumer("initial", group_id="g", **options) for _ in range(2))
    async with first, second:
        await kit.wait_until_stable_async("g", members=2)
        with pytest.raises(TimeoutError, match="Stable, with 2 member") as late:
            kit.wait_until_stable("g", members=3, timeout=0)
        assert "_async" in late.value.__notes__[0]
    await kit.wait_until_stable_async("g", members=0)


def test_an_idempotent_producer_outlasts_a_reset_and_a_restart(kit):
    """It goes on counting in the new topic, and would take a refusal as fatal."""
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": kit.bootstrap_servers, "enable.idempotence": True}
    )
    for value in (b"before", b"after"):
        kit.reset()
        kit.restart()
        producer.produce("initial", value, partition=0)
        assert producer.flush(DEADLINE) == 0
        assert [record.value for record in kit.records("initial")] == [value]


def test_reset_leaves_nothing_of_a_test(kit, connect):
    def max_bytes(client):
        resource = DescribeConfigsResource(BROKER_RESOURCE, "1", ["message.max.bytes"])
        return client.call(DescribeConfigsRequest([resource])).results[0].configs[0].value

    client, delayed = connect(), connect()
    default = max_bytes(client)
    kit.create_topic("events")
    client.produce("initial", b"old")
    join(client, "members")
    commit(client, "readers", "initial", 1)
    transactor = Transactor(client).init().send("events", b"open")
    change = AlterConfigsResource(
        BROKER_RESOURCE, "1", [AlterableConfig("message.max.bytes", 0, "999")]
    )
    succeeded(client.call(IncrementalAlterConfigsRequest([change])).responses[0])
    set_quota(client, {"user": "ada"}, producer_byte_rate=1)
    kit.advance_time(60)
    fault = kit.inject("Produce", delay=3600, times=None)
    delayed.send(produce_request("initial", batch(b"late")))
    wait_until(lambda: fault.fired)

    kit.reset()

    assert delayed.closed_by_broker()
    assert [each.name for each in client.metadata().topics] == ["initial"]
    assert not client.call(ListGroupsRequest()).groups and not quotas(client)
    assert not client.call(ListTransactionsRequest()).transaction_states
    assert committed_offset(client, "readers", "initial") == -1
    assert max_bytes(client) == default
    assert http(kit, "GET", "/clock")[1]["moved_ms"] == 0
    assert http(kit, "GET", "/faults")[1] == {"faults": []} and fault.fired == 1
    assert client.produce("initial", b"new") == 0
    assert transactor.try_end(True) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    assert Transactor(client, transactor.name).init().id != transactor.id
    wait_until(lambda: not list(kit.data_dir.glob("events*")), "the files to go")


def test_the_testing_routes_need_their_setting():
    with cordwood.Broker({"cordwood.testing": False}) as kit:
        assert http(kit, "GET", "/topics")[0] == 200
        for path in ("/clock", "/faults", "/reset"):
            assert http(kit, "POST", path)[0] == 404
