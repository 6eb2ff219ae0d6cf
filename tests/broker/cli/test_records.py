"""produce and consume."""

import os

import pytest

from harness.batches import Record
from harness.client import unique_name
from harness.transactions import Transactor, committed_offset


def test_produce_takes_lines_as_people_save_them(run, client, topic):
    said = run("produce", topic, "-s", "=", stdin=b"\xef\xbb\xbfa=1\r\n\r\nb=2=3\nc=\xff")
    assert said == f"Wrote 3 records to {topic}.\n"
    run("produce", topic, "-k", "a", "--tombstone", "-H", "why=asked")
    run("produce", topic, "one", "", "--compression", "zstd")
    records = client.fetch_all(topic)
    assert [each[:2] for each in records] == [
        (b"a", b"1"),
        (b"b", b"2=3"),
        (b"c", b"\xff"),
        (b"a", None),
        (None, b"one"),
        (None, b""),
    ]
    assert records[3].headers == (("why", b"asked"),)


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        (["-s", ":"], "k:v\nno separator\nk:later"),
        (["--from-json"], '{"value": "v"}\n{"key": "k", "valeu": "w"}'),
        (["--from-json"], '{"value": "v"}\n{}'),
    ],
)
def test_produce_stops_at_a_bad_line(run, client, topic, flags, lines):
    assert "Line 2" in run("produce", topic, *flags, stdin=lines, status=1)
    assert client.values(topic) == [b"v"]


def test_produce_reports_the_brokers_refusal(run, create_topic):
    topic = create_topic(config={"cleanup.policy": "compact"})
    assert "0 records" in run("produce", topic, "keyless", status=1)
    assert "no partition 4" in run("produce", topic, "v", "-p", 4, status=1)
    assert "249 letters" in run("produce", "no spaces", "v", status=1)


def test_json_copies_a_topic_exactly(run, client, create_topic):
    source, copy = create_topic(), create_topic()
    every = bytes(range(256))
    client.produce(source, Record(every, b"", None, [("h", every), ("h", None)]), Record(b"", None))
    client.produce(source, Record(None, None, None, [("only", b"headers")]), Record(None, None))
    run("produce", copy, "--from-json", stdin=run("consume", source, "--json"))
    assert client.fetch_all(copy) == client.fetch_all(source)


def test_consume_ends_where_the_topic_does(run, client, create_topic):
    topic = create_topic(3)
    assert run("consume", topic) == ""
    client.produce(topic, b"0", b"1", Record(b"k", b"2"))
    Transactor(client).init().send(topic, b"aborted").abort()
    client.produce(topic, b"other", partition=2)
    assert sorted(run("consume", topic, "--values").split()) == ["0", "1", "2", "other"]
    assert run("consume", topic, "-p", 0, "-o", 2, "-n", 1, "--follow") == "0\t2\tk\t2\n"
    assert run("consume", topic, "-p", 0, "-o", -2, "--uncommitted", "--values") == "aborted\n"


def test_consume_commits_only_what_it_prints(run, client, topic):
    group = unique_name()
    client.produce(topic, b"0", b"1", b"2")
    assert run("consume", topic, "-g", group, "-n", 2, "--values") == "0\n1\n"
    assert run.json("groups", "describe", group)["lag"] == 1
    assert run("consume", topic, "-g", group, "--values") == "2\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_produce_reads_any_line_end_and_encoding(run, client, topic, monkeypatch, encoding, end):
    monkeypatch.setattr("broker.cli.input_lines.CHUNK_BYTES", 7)
    run("produce", topic, "-s", "=", stdin=end.join(["a=é", " ", "b=上😀"]).encode(encoding))
    run("produce", topic, "--from-json", stdin=f'{{"value": "é"}}{end}'.encode(encoding))
    records = [each[:2] for each in client.fetch_all(topic)]
    assert records == [(b"a", "é".encode()), (b"b", "上😀".encode()), (None, "é".encode())]


def test_produce_refuses_half_a_character(run, client, topic):
    assert "UTF-16" in run("produce", topic, stdin="ab".encode("utf-16")[:-1], status=1)
    assert client.values(topic) == []


def test_produce_splits_a_batch_that_the_topic_finds_too_large(run, client, create_topic):
    topic = create_topic(config={"max.message.bytes": 300})
    lines = [os.urandom(40).hex().encode() for _ in range(9)]
    run("produce", topic, stdin=b"\n".join(lines))
    assert client.values(topic) == lines
    assert "max.message.bytes" in run("produce", topic, "x" * 400, status=1)


def test_consume_filters(run, client, create_topic):
    topic = create_topic(config={"retention.ms": -1})
    client.produce(
        topic,
        Record(b"a", b"0 paid", 1000, [("from", b"web")]),
        Record(b"b", b"1 Refund", 3000, [("from", b"app")]),
        Record(b"a", None, 2000),
    )
    client.produce(topic, b"3 refund")
    for flags, offsets in [
        (["--since", "1h"], "3"),
        (["--since", "1970-01-01T00:00:03Z"], "13"),
        (["--since", "2999-01-01"], ""),
        (["--until", "1970-01-01T00:00:03Z"], "02"),
        (["--key", "a"], "02"),
        (["--key-hex", "62"], "1"),
        (["--header", "from"], "01"),
        (["--header", "from=app"], "1"),
        (["--grep", "(?i)refund"], "13"),
        (["--grep", "fund", "-n", 1], "1"),
        (["--offset", 1, "--end-offset", 2], "1"),
    ]:
        assert run("consume", topic, *flags, "--format", "{offset}").split() == list(offsets)
    line = run("consume", topic, "-n", 1, "--format", r"{{{key:>2}}}\t{time} {headers}")
    assert line == "{ a}\t1970-01-01T00:00:01.000Z from=web\n"
    for wrong in ("--format %k", "--format {key.x}", "--grep (", "--since soon", "-g g -k a"):
        assert wrong.split()[0] in run("consume", topic, *wrong.split(), status=2)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_consume_reads_each_codec(run, topic, codec):
    run("produce", topic, "a", "b", "--compression", codec)
    assert run("consume", topic, "--values") == "a\nb\n"


def test_consume_skips_only_the_aborted_transactions(run, client, topic):
    producer = Transactor(client).init()
    producer.send(topic, b"kept").commit()
    producer.send(topic, b"aborted").abort()
    producer.send(topic, b"kept too").commit()
    producer.send(topic, b"open")
    assert run("consume", topic, "--values", "-f", "-n", 2) == "kept\nkept too\n"
    assert run("consume", topic, "--values") == "kept\nkept too\n"
    producer.abort()


def test_consume_joins_a_group_when_it_follows(run, client, topic):
    group = unique_name()
    client.produce(topic, b"0", b"1", b"2")
    assert run("consume", topic, "-g", group, "-f", "-n", 2, "--values") == "0\n1\n"
    assert committed_offset(client, group, topic) == 2
