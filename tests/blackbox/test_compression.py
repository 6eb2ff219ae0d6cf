"""Compressed batches are stored as they came, unless `compression.type` says otherwise."""

import gzip

import lz4.frame
import pytest
import snappy
import zstandard
from kafka.codec import snappy_encode

from harness.batches import CODECS, Record, batch, now_ms, patched
from harness.client import succeeded
from harness.segments import stored_batches
from protocol.errors import ErrorCode

HEADER_SIZE = 61
RECORDS = [Record(b"k%d" % n, b"text " * 50, now_ms() + n, (("h", b"v"),), n) for n in range(5)]


def compressed_by(compress, codec):
    plain = batch(*RECORDS)
    data = plain[:HEADER_SIZE] + compress(plain[HEADER_SIZE:])
    return patched(data, length=len(data) - 12, attributes=CODECS.index(codec))


BATCHES = {codec: batch(*RECORDS, codec=codec) for codec in CODECS} | {
    "lz4 of unstated size": compressed_by(
        lambda data: lz4.frame.compress(data, block_linked=False, store_size=False), "lz4"
    ),
    "raw snappy": compressed_by(snappy.compress, "snappy"),
    "zstd of unstated size": compressed_by(
        zstandard.ZstdCompressor(write_content_size=False).compress, "zstd"
    ),
}


@pytest.mark.parametrize("data", BATCHES.values(), ids=BATCHES)
def test_a_batch_is_stored_and_served_as_it_came(broker, client, topic, data):
    succeeded(client.try_produce(topic, data))
    assert bytes(client.try_fetch(topic).records) == data
    assert [stored.data for stored in stored_batches(broker.partition_dir(topic))] == [data]


LOOSE_FORMS = {
    "gzip and zeros": ("gzip", lambda data: gzip.compress(data) + bytes(30)),
    "gzip and text": ("gzip", lambda data: gzip.compress(data) + b"the end"),
    "xerial twice": ("snappy", lambda data: snappy_encode(data[:99]) + snappy_encode(data[99:])),
    "xerial and zeros": ("snappy", lambda data: snappy_encode(data) + bytes(3)),
}


@pytest.mark.parametrize(("codec", "compress"), LOOSE_FORMS.values(), ids=LOOSE_FORMS)
def test_padded_and_joined_streams_are_read_as_java_reads_them(
    client, create_topic, topic, codec, compress
):
    data, plain = (
        compressed_by(compress, codec),
        create_topic(1, {"compression.type": "uncompressed"}),
    )
    for each in (topic, plain):
        succeeded(client.try_produce(each, data))
    assert bytes(client.try_fetch(topic).records) == data
    assert client.fetch_all(plain) == RECORDS


@pytest.mark.parametrize("target", CODECS)
def test_compression_type_converts_every_other_codec(client, create_topic, target):
    topic = create_topic(1, {"compression.type": target.replace("none", "uncompressed")})
    for data in BATCHES.values():
        succeeded(client.try_produce(topic, data))
    stored = client.fetch_batches(topic)
    assert [each.codec for each in stored] == [target] * len(BATCHES)
    for index, each in enumerate(stored):
        first = index * len(RECORDS)
        assert each.records == [r._replace(offset=first + r.offset) for r in RECORDS]
    assert stored[CODECS.index(target)].data[16:] == BATCHES[target][16:]


def test_conversion_keeps_a_producers_identity(client, create_topic):
    topic = create_topic(1, {"compression.type": "gzip"})
    producer = {"producer_id": client.new_producer_id(), "producer_epoch": 0, "base_sequence": 0}
    assert [client.produce(topic, *RECORDS, **producer) for _ in range(2)] == [0, 0]
    (stored,) = client.fetch_batches(topic)
    assert {name: getattr(stored.header, name) for name in producer} == producer


def test_the_size_limit_applies_to_what_is_stored(client, create_topic):
    data = batch(bytes(50_000), codec="gzip")
    limit = {"max.message.bytes": 1000}
    succeeded(client.try_produce(create_topic(1, limit), data))
    plain = create_topic(1, limit | {"compression.type": "uncompressed"})
    assert client.try_produce(plain, data).error_code == ErrorCode.MESSAGE_TOO_LARGE


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_batch_that_decompresses_to_many_megabytes_is_accepted(client, topic, codec):
    values = [bytes([n]) * 1_000_000 for n in range(8)]
    client.produce(topic, *values, codec=codec)
    assert client.values(topic) == values


@pytest.mark.parametrize("codec", CODECS[1:])
def test_records_inside_a_compressed_batch_are_checked(client, create_topic, codec):
    topic = create_topic(1, {"cleanup.policy": "compact"})
    result = client.try_produce(topic, batch(*RECORDS, b"no key", codec=codec))
    assert result.error_code == ErrorCode.INVALID_RECORD
    assert [error.batch_index for error in result.record_errors] == [len(RECORDS)]


def test_zstd_needs_produce_7(client, topic):
    refused = client.try_produce(topic, BATCHES["zstd"], version=6)
    assert refused.error_code == ErrorCode.UNSUPPORTED_COMPRESSION_TYPE
    succeeded(client.try_produce(topic, BATCHES["zstd"], version=7))


def test_an_old_fetch_is_served_zstd_that_a_producer_chose(client, topic):
    succeeded(client.try_produce(topic, BATCHES["zstd"]))
    assert bytes(client.try_fetch(topic, version=4).records) == BATCHES["zstd"]
