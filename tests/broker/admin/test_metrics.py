"""What `/metrics` and `/readyz` say of a single node."""

import os
import signal
import time
from unittest.mock import ANY
from urllib.parse import quote

from broker.security.access import Operation, Resource
from harness.batches import Record, batch, now_ms
from harness.client import unique_name
from harness.transactions import Transactor
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.create_acls import CreateAclsRequest
from protocol.messages.describe_ends import (
    DescribeEndsRequest,
    DescribeEndsResponse,
    PartitionEnd,
    ReadPartition,
)
from tests.blackbox.security.secured import AUTHORIZER, acl
from tests.broker.admin.api import Api, commit

COMPACT = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 1}
HOUR_MS = 3_600_000


def test_lag_in_the_api_and_the_metrics(api, broker, client, create_topic):
    topic, group = create_topic(config=COMPACT), unique_name('a/b "{c}"\\\n%41é')
    client.produce(topic, *[Record(b"k", b"v")] * 5)
    commit(client, group, topic, 2)
    described = api.get(f"groups/{quote(group, safe='')}")
    assert (described["id"], described["lag"], described["state"]) == (group, 3, "Empty")
    described["offsets"][0]["lag_ms"] = ANY  # it grows
    assert api.get(f"groups?topic={topic}") == {"groups": [described], "complete": True}

    before = api.metrics()
    assert before["group_lag", group, "0", topic] == 3
    assert before["log_size_bytes", "0", topic] == api.get(f"topics/{topic}")["size"]
    assert before["log_dirty_ratio", "0", topic] == 0
    assert before["disk_free_bytes", str(broker.data_dir)] > 0
    client.produce(topic, Record(b"k", bytes(1000)))
    freed = api.post(f"topics/{topic}/compact")["freed_bytes"]
    after = api.metrics()

    def rise(*key):
        return after[key] - before[key]

    assert rise("requests_total", "Produce") == 1
    assert rise("request_duration_seconds_bucket", "Produce", "+Inf") == 1
    assert rise("request_bytes_total", "Produce") > 1000
    assert rise("reclaimed_bytes_total", "compaction") >= freed > 0
    assert after["cleaner_seconds_since_round",] >= 0


def test_lag_in_time_is_the_age_of_the_next_batch(api, client, topic):
    now = now_ms()
    for hours in (9, 7, 5, 3):
        client.produce(topic, b"a", b"b", timestamp=now - hours * HOUR_MS)
        if hours != 7:
            api.post(f"topics/{topic}/roll")
    Transactor(client).init().send(topic, b"c", timestamp=now - HOUR_MS).commit()
    api.post(f"topics/{topic}/roll")
    client.produce(topic, b"d", timestamp=now - 4 * HOUR_MS)
    client.produce(topic, b"from a clock that is ahead", timestamp=now + HOUR_MS - 1000)
    Transactor(client).init().send(topic, b"e", timestamp=now - 2 * HOUR_MS).commit()
    groups = [unique_name("group") for _ in range(16)]
    for offset, group in enumerate(groups):
        commit(client, group, topic, offset)

    def hours_behind():
        found = api.metrics()
        return [found["group_lag_seconds", each, "0", topic] // 3600 for each in groups]

    # The markers are at 9 and 13, and the log ends at 14.
    assert hours_behind() == [9, 9, 7, 7, 5, 5, 3, 3, 1, 4, 4, 0, 2, 0, 0, 0]
    client.try_delete_records(topic, 5)
    assert hours_behind()[:7] == [5, 5, 5, 5, 5, 5, 3]


def test_errors_are_counted_for_each_partition(api, client, topic):
    before = api.metrics()
    for partition in (1, 2):
        client.try_produce(topic, batch(b"astray"), partition)
    client.try_fetch(topic, 99)
    client.produce(topic, b"fine")
    rises = {key: value - before.get(key, 0) for key, value in api.metrics().items()}
    assert {key[1:]: n for key, n in rises.items() if n and key[0] == "request_errors_total"} == {
        ("Produce", "UNKNOWN_TOPIC_OR_PARTITION"): 2,
        ("Fetch", "OFFSET_OUT_OF_RANGE"): 1,
    }


def test_an_open_transaction_shows(start_broker):
    broker = start_broker()  # other tests leave transactions open on the shared one
    api, client = Api(broker), broker.connect()
    topic = client.create_topic()
    client.produce(topic, b"plain")
    began = time.time()
    transactor = Transactor(client).init().send(topic, b"open")
    wait_until(lambda: api.metrics()["oldest_open_transaction_seconds",] > 0)
    found = api.metrics()
    assert found["log_last_stable_offset", "0", topic] == 1
    assert found["log_high_watermark", "0", topic] == 2
    assert found["open_transactions",] == 1
    assert found["oldest_open_transaction_seconds",] <= time.time() - began + 0.001
    transactor.abort()
    found = api.metrics()
    assert found["log_last_stable_offset", "0", topic] == 3
    assert found["open_transactions",] == found["oldest_open_transaction_seconds",] == 0
    client.close()


def test_a_loop_that_was_held_shows(api, broker):
    def long_stalls():
        found = api.metrics()
        return found["loop_stall_seconds_count",] - found["loop_stall_seconds_bucket", "0.1"]

    before = long_stalls()
    os.kill(broker.pid, signal.SIGSTOP)
    time.sleep(0.2)  # the stall
    os.kill(broker.pid, signal.SIGCONT)
    assert long_stalls() > before


def test_a_broker_that_is_well_is_ready(api):
    assert api.send("GET", "/readyz").body == b"ok\n"
    assert api.send("GET", "/readyz?excluded=damaged").refusal == (400, "INVALID_REQUEST")
    assert api.send("HEAD", "/metrics").status == 200
    found = api.metrics()
    assert found["offline_partitions",] == 0
    assert not [key for key in found if key[0] in ("unwell", "etcd_up")]


def test_a_data_directory_that_is_gone_fails_no_scrape(start_broker, tmp_path):
    broker = start_broker()
    broker.data_dir.rename(tmp_path / "unmounted")
    found = Api(broker).metrics()
    (tmp_path / "unmounted").rename(broker.data_dir)
    assert ("disk_full", str(broker.data_dir)) in found
    assert ("disk_free_bytes", str(broker.data_dir)) not in found


def test_only_brokers_may_ask_for_the_ends_of_partitions(start_broker):
    settings = {"authorizer.class.name": AUTHORIZER, "allow.everyone.if.no.acl.found": True}
    client = start_broker(settings).connect()
    client.produce(topic := client.create_topic(), b"v", timestamp=1234)
    request = DescribeEndsRequest([ReadPartition(topic, 0, [0]), ReadPartition(topic, 1, [0])])
    assert client.call(request, 0).partitions == [PartitionEnd(topic, 0, 0, 1, [0], [1234])]
    client.call(CreateAclsRequest([acl("broker", Operation.CLUSTER_ACTION, Resource.CLUSTER)]))
    assert client.call(request, 0) == DescribeEndsResponse(ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
