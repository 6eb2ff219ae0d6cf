import json
from base64 import b64decode, b64encode

import pytest

from harness.batches import Record, now_ms
from harness.client import unique_name
from harness.transactions import Transactor

COMPACT = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 1}


def offsets(page):
    return [record["offset"] for record in page["records"]]


def test_a_topics_life(api, client):
    name = unique_name()
    config = {"retention.ms": 5000, "cordwood.cleanup.on.time": True}
    created = api.post("topics", name=name, partitions=2, config=config)
    assert created["config"] == {"retention.ms": "5000", "cordwood.cleanup.on.time": "true"}
    assert client.produce(name, b"at once", partition=1) == 0
    assert api.send("POST", "topics", {"name": name}).refusal == (409, "TOPIC_ALREADY_EXISTS")
    assert name in [each["name"] for each in api.get("topics")["topics"]]

    bad = {"partitions": 3, "config": {"retention.ms": "soon"}}
    assert api.send("PATCH", f"topics/{name}", bad).refusal == (400, "INVALID_CONFIG")
    assert api.get(f"topics/{name}")["partition_count"] == 2
    changed = api.call("PATCH", f"topics/{name}", bad | {"config": {"retention.ms": None}})
    assert changed["config"] == {"cordwood.cleanup.on.time": "true"}
    assert [each["high_watermark"] for each in changed["partitions"]] == [0, 1, 0]

    api.call("DELETE", f"topics/{name}")
    assert api.send("GET", f"topics/{name}").refusal == (404, "UNKNOWN_TOPIC_OR_PARTITION")


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "topics", b"{", 400, "truncated"),
        ("POST", "topics", b'{"name": "\xff"}', 400, "Bad arguments"),
        ("POST", "topics", b"[" * 100_000, 400, "object"),
        ("POST", "topics", b" " * (3 << 20), 413, "at most"),
        ("POST", "topics", {"name": "../up"}, 400, "invalid"),
        ("POST", "topics", {"name": "__consumer_offsets"}, 400, "own topic"),
        ("POST", "topics", {"name": "t", "partitions": 10**30}, 400, "at most"),
        ("POST", "topics", {"name": "t", "replication_factor": 10**30}, 400, "eplication factor"),
        ("POST", "topics", {"name": "t", "partitons": 1}, 400, "partitons"),
        ("POST", "topics/T/roll?partition=0", None, 400, "JSON body"),
        ("POST", "topics/T/roll", {"partition": 7}, 404, "no partition 7"),
        ("POST", "topics/T/compact", None, 400, "cleanup.policy"),
        ("POST", "topics/T/erase", {}, 400, "key"),
        ("POST", "topics/T/erase", {"key": "a", "key_base64": "YQ=="}, 400, "not both"),
        ("POST", "topics/T/explain", {"what_if": {"retension.ms": 1}}, 400, "retension.ms"),
        ("GET", "topics/T/erase", None, 405, "GET"),
        ("GET", "topics/T/explain?partition=x", None, 400, "partition"),
        ("GET", "topics/T/partitions/1/records", None, 404, "no partition"),
        ("GET", "topics/T/partitions/0/records?limit=10001", None, 400, "10000"),
        ("GET", "topics/%ff", None, 404, "no topic"),
        ("GET", "groups/nobody", None, 404, "no group"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(api, topic, method, path, body, status, words):
    answer = api.send(method, path.replace("/T/", f"/{topic}/"), body)
    assert answer.status == status and words in answer.json["error"]["message"]


def test_records_keep_every_byte(api, client, create_topic):
    topic, every = create_topic(config={"retention.ms": -1}), bytes(range(256))
    written = [Record(every, b"", 5, [("h", every), ("n", None)]), Record(b"", None, 6)]
    client.produce(topic, *written)
    first, second = api.get(f"topics/{topic}/partitions/0/records")["records"]
    assert (b64decode(first["key"]), first["value"], first["timestamp"]) == (every, "", 5)
    assert [each["value"] for each in first["headers"]] == [first["key"], None]
    assert (second["key"], second["value"], second["value_size"]) == ("", None, None)
    clipped = api.get(f"topics/{topic}/partitions/0/records?clip=3")["records"][0]
    assert (b64decode(clipped["key"]), clipped["key_size"]) == (every[:3], 256)


def test_records_come_in_pages(api, client, topic):
    for _ in range(2):
        client.produce(topic, *[b"x" * 100] * 5, codec="zstd")
        api.post(f"topics/{topic}/roll")
    path = f"topics/{topic}/partitions/0/records"
    page = api.get(f"{path}?offset=3&limit=4")
    assert (offsets(page), page["next_offset"], page["end_offset"]) == ([3, 4, 5, 6], 7, 10)
    assert offsets(api.get(f"{path}?offset=-2")) == [8, 9]
    assert offsets(api.get(f"{path}?offset=-99&limit=1")) == [0]
    beyond = api.get(f"{path}?offset=99")
    assert (beyond["records"], beyond["next_offset"]) == ([], 10)


def test_a_page_is_bounded_however_well_it_compresses(api, client, topic):
    client.produce(topic, *[bytes(1 << 20)] * 8, codec="zstd")
    page = api.get(f"topics/{topic}/partitions/0/records")
    assert (offsets(page), page["next_offset"]) == ([0, 1, 2, 3], 4)


def test_records_of_transactions(api, client, topic):
    producer = Transactor(client).init()
    producer.send(topic, b"aborted").abort().send(topic, b"kept").commit().send(topic, b"open")
    path = f"topics/{topic}/partitions/0/records"
    assert offsets(api.get(path)) == [2]
    assert offsets(api.get(f"{path}?committed=false")) == [0, 2, 4]
    producer.abort()


def test_explain_and_compact(api, client, create_topic):
    topic = create_topic(config=COMPACT)
    client.produce(
        topic, *(Record(key.encode(), b"v") for key in ["K1", "K2", "K1", "K1", "K3", "K2"])
    )
    (partition,) = api.get(f"topics/{topic}/explain?key=K1")["partitions"]
    codes = [(each["offset"], each["fate"]["code"]) for each in partition["versions"]]
    assert codes == [(0, "superseded"), (2, "superseded"), (3, "latest")]
    assert partition["replicas"] == [{"broker": 1, "in_sync": True, "end_offset": 6, "lag": 0}]
    assert partition["held_back"] is None

    streamed = api.send("POST", f"topics/{topic}/compact", None, {"Accept": "application/x-ndjson"})
    *progress, last = map(json.loads, streamed.body.splitlines())
    assert progress[-1]["progress"]["done"] == progress[-1]["progress"]["total"] > 0
    assert last["report"]["records_removed"] == 3
    assert client.offsets(topic) == [3, 4, 5]


def test_a_stream_ends_with_its_error(api, topic):
    streamed = api.send("POST", f"topics/{topic}/compact", None, {"Accept": "application/x-ndjson"})
    assert json.loads(streamed.body.splitlines()[-1])["error"]["code"] == "POLICY_VIOLATION"


def test_what_if_foretells_expire(api, client, topic):
    client.produce(topic, b"old", timestamp=now_ms() - 7_200_000)
    api.post(f"topics/{topic}/roll")
    client.produce(topic, b"new")
    foretold = api.post(f"topics/{topic}/explain", what_if={"retention.ms": 3_600_000})
    assert api.post(f"topics/{topic}/expire")["freed_bytes"] == 0
    size = api.get(f"topics/{topic}")["size"]
    client.alter_topic(topic, {"retention.ms": 3_600_000})
    (outcome,) = api.post(f"topics/{topic}/expire")["partitions"]
    assert size - outcome["size"] == foretold["would_free_bytes"] > 0
    assert client.values(topic) == [b"new"]


@pytest.mark.parametrize("key", [b"", b"\xff\0"])
def test_erase_takes_any_key(api, client, topic, key):
    client.produce(topic, Record(key, b"gone"), Record(None, b"keyless"), Record(b"k", b"other"))
    report = api.post(f"topics/{topic}/erase", key_base64=b64encode(key).decode())
    assert report["records_removed"] == 1
    assert client.values(topic) == [b"keyless", b"other"]
