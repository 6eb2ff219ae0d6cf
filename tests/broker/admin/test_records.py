"""Searching a whole topic over HTTP, and writing to it."""

import random
from base64 import b64decode, b64encode
from urllib.parse import urlencode

import pytest
from aiokafka.partitioner import DefaultPartitioner

from harness.batches import Record
from harness.transactions import Transactor

FOREVER = {"retention.ms": -1}


def search(api, topic, **asked):
    return api.get(f"topics/{topic}/records?{urlencode(asked)}")


def pages(api, topic, **asked):
    found = [search(api, topic, **asked)]
    while found[-1]["next"]:
        found.append(search(api, topic, **asked | {"cursor": found[-1]["next"]}))
    return found


def values(*found):
    return [r["value"] and b64decode(r["value"]) for page in found for r in page["records"]]


def write(api, topic, *records):
    return api.post(f"topics/{topic}/records", records=records)["records"]


def test_what_is_written_is_read_with_every_byte(api, create_topic):
    topic, every = create_topic(partitions=3, config=FOREVER), b64encode(bytes(range(256))).decode()
    headers = [{"name": "h", "value_base64": every}, {"name": "n"}, {"name": "t", "value": "é"}]
    written = write(
        api,
        topic,
        {"key_base64": every, "value": "", "headers": headers, "partition": 2, "timestamp": 5},
        {"key": "é", "value": None, "partition": 2},
    )
    assert written == [{"partition": 2, "offset": 0}, {"partition": 2, "offset": 1}]
    first, second = search(api, topic)["records"]
    assert (first["key"], first["value"], first["timestamp"]) == (every, "", 5)
    assert [each["value"] for each in first["headers"]] == [every, None, "w6k="]
    assert (second["key"], second["value"]) == ("w6k=", None)
    (clipped,) = search(api, topic, key_base64=every, clip=3)["records"]
    assert clipped["headers"][0] == {"name": "h", "value": "AAEC", "value_size": 256}


def test_a_key_goes_where_a_producer_would_put_it(api, create_topic):
    keys, every = [f"user-{n}" for n in range(20)], list(range(7))
    written = write(api, create_topic(partitions=7), *({"key": k, "value": "v"} for k in keys))
    chosen = [DefaultPartitioner()(key.encode(), every, every) for key in keys]
    assert [each["partition"] for each in written] == chosen


def test_a_failure_says_which_records_were_written(api, create_topic):
    topic = create_topic(partitions=2, config={"cleanup.policy": "compact"})
    records = [{"key": "k", "value": "v", "partition": 0}, {"value": "no key", "partition": 1}]
    answer = api.send("POST", f"topics/{topic}/records", {"records": records})
    assert answer.refusal == (400, "INVALID_RECORD")
    assert [each["offset"] for each in answer.json["records"]] == [0, None]


@pytest.mark.parametrize(
    ("query", "record", "status", "words"),
    [
        ("", {"key": "k"}, 400, "tombstone"),
        ("", {"value": "v", "value_base64": "dg=="}, 400, "not both"),
        ("", {"value_base64": "!"}, 400, "base64"),
        ("", {"value": "v", "partition": 9}, 404, "no partition 9"),
        ("", {"value": "v" * 1_500_000}, 413, "bytes"),
        ("?cursor=nonsense", None, 400, "cursor"),
        ("?offset=1", None, 400, "partition"),
        ("?partition=-1", None, 404, "no partition"),
        ("?since=yesterday", None, 400, "since"),
    ],
)
def test_bad_input_is_named(api, topic, query, record, status, words):
    method, body = ("POST", {"records": [record]}) if record else ("GET", None)
    answer = api.send(method, f"topics/{topic}/records{query}", body)
    assert answer.status == status
    assert words in answer.json["error"]["message"]
    assert search(api, topic)["records"] == []


def test_each_criterion(api, client, create_topic):
    topic = create_topic(partitions=2, config=FOREVER)
    first = Record(b"a", "Grüße".encode(), 10, [("trace", b"1")])
    client.produce(topic, first, Record(b"ab", b"late", 5), Record(b"a", None, 40))
    client.produce(topic, Record(b"", b"gruss a", 20, [("trace", b"2=3")]), partition=1)

    def times(**asked):
        return sorted(each["timestamp"] for each in search(api, topic, **asked)["records"])

    for order in ("oldest", "newest"):
        assert times(order=order, key="a") == [10, 40]
        assert times(order=order, key="") == [20]
        assert times(order=order, contains="a") == [5, 20]
        assert times(order=order, contains="GRÜ") == []
        assert times(order=order, contains="GRÜ", ignore_case="true") == [10]
        assert times(order=order, header="trace") == [10, 20]
        assert times(order=order, header="trace=2=3") == [20]
        assert times(order=order, since=10, until=20) == [10, 20]
        assert times(order=order, until=5) == [5]
        assert times(order=order, since=41) == []
    assert times(partition=0, offset=1) == [5, 40]
    assert times(partition=0, offset=1, order="newest") == [5, 10]


@pytest.mark.parametrize("size", [10, 30_000])
def test_pages_are_full_and_in_order_both_ways_after_compaction(api, client, create_topic, size):
    topic, rng = create_topic(partitions=3, config={"cleanup.policy": "compact"}), random.Random(1)
    latest, time = {}, 0
    for _ in range(40):
        index, batch = rng.randrange(3), []
        for _ in range(rng.randint(1, 20)):
            time += 1
            key = b"%d-%d" % (index, time if rng.random() < 0.1 else 0)
            batch.append(Record(key, b"x" * size, time))
            latest[key] = time
        client.produce(topic, *batch, partition=index)
        if rng.random() < 0.2:
            api.post(f"topics/{topic}/roll")
    api.post(f"topics/{topic}/compact")
    for order, other in (("oldest", "newest"), ("newest", "oldest")):
        found = pages(api, topic, order=order, limit=7)
        times = [each["timestamp"] for page in found for each in page["records"]]
        assert times == sorted(latest.values(), reverse=order == "newest")
        assert {len(page["records"]) for page in found[:-1]} == {7}
        back = search(api, topic, order=other, limit=7, cursor=found[2]["start_cursor"])
        assert back["records"][::-1] == found[1]["records"]


def test_aborted_records_leave_no_short_page(api, client, topic):
    producer = Transactor(client).init()
    for number in range(6):
        producer.send(topic, *[b"aborted"] * 50).abort().send(topic, b"%d" % number).commit()
    producer.send(topic, b"open")
    assert values(search(api, topic, limit=4)) == [b"0", b"1", b"2", b"3"]
    assert values(search(api, topic, limit=4, order="newest")) == [b"5", b"4", b"3", b"2"]
    assert values(search(api, topic, limit=1, order="newest", committed="false")) == [b"open"]
    producer.abort()


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_a_long_search_is_bounded_and_goes_on(api, client, topic, order):
    client.produce(topic, b"needle 1")
    for _ in range(12):
        client.produce(topic, *[bytes(1 << 20)] * 8, codec="zstd")
    client.produce(topic, b"needle 2")
    found = pages(api, topic, contains="needle", order=order)
    assert len(found) > 1
    assert sorted(values(*found)) == [b"needle 1", b"needle 2"]
    assert sum(page["offsets_read"] for page in found) == 98
    assert len(search(api, topic, order=order)["records"]) == 5


def test_following_sees_new_partitions_and_a_new_topic(api, client, topic):
    write(api, topic, {"value": "old"})
    cursor = search(api, topic, order="newest")["start_cursor"]
    api.call("PATCH", f"topics/{topic}", {"partitions": 2})
    write(api, topic, {"value": "a", "partition": 0}, {"value": "b", "partition": 1})
    page = search(api, topic, cursor=cursor)
    assert (values(page), page["next"]) == ([b"a", b"b"], None)
    assert values(search(api, topic, cursor=page["end_cursor"])) == []
    api.call("DELETE", f"topics/{topic}")
    api.post("topics", name=topic)
    answer = api.send("GET", f"topics/{topic}/records?cursor={cursor}")
    assert answer.refusal == (409, "UNKNOWN_TOPIC_ID")
