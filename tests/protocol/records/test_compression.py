import gzip
import random
import tracemalloc

import lz4.frame
import pytest
import snappy
import zstandard
from kafka.codec import snappy_encode

from protocol.records.compression import (
    Codec,
    CorruptStream,
    DecompressedTooLarge,
    compress,
    decompress,
)

TEXT = b"".join(b'{"id": %d, "name": "x"}' % n for n in range(9000))
NOISE = random.Random(1).randbytes(70_000)


def zstd_stream(data):
    stream = zstandard.ZstdCompressor().compressobj()
    return stream.compress(data) + stream.flush()


def lz4_frame(**options):
    return lambda data: lz4.frame.compress(data, block_linked=False, **options)


def in_two(encode):
    return lambda data: encode(data[:9]) + encode(data[9:])


FORMS = {
    "gzip": (Codec.GZIP, gzip.compress),
    "gzip members": (Codec.GZIP, in_two(gzip.compress)),
    "raw snappy": (Codec.SNAPPY, snappy.compress),
    "xerial snappy": (Codec.SNAPPY, snappy_encode),
    "xerial streams": (Codec.SNAPPY, in_two(snappy_encode)),
    "lz4": (Codec.LZ4, lz4_frame(store_size=False)),
    "lz4 with a size": (Codec.LZ4, lz4_frame(store_size=True)),
    "lz4 with checksums": (Codec.LZ4, lz4_frame(content_checksum=True, block_checksum=True)),
    "lz4 in large blocks": (Codec.LZ4, lz4_frame(block_size=lz4.frame.BLOCKSIZE_MAX4MB)),
    "zstd": (Codec.ZSTD, zstandard.compress),
    "zstd frames": (Codec.ZSTD, in_two(zstandard.compress)),
    "zstd without a size": (Codec.ZSTD, zstd_stream),
}
every_form = pytest.mark.parametrize(("codec", "encode"), FORMS.values(), ids=FORMS)


@every_form
@pytest.mark.parametrize("data", [b"tiny", TEXT, NOISE, bytes(2**20)], ids=len)
def test_a_stream_decompresses_up_to_the_limit_exactly(codec, encode, data):
    stream = memoryview(encode(data))
    assert decompress(codec, stream) == data
    assert decompress(codec, stream, len(data)) == data
    with pytest.raises(DecompressedTooLarge):
        decompress(codec, stream, len(data) - 1)


@every_form
def test_a_stream_that_is_cut_short_is_corrupt(codec, encode):
    stream = encode(TEXT)
    for size in (3, len(stream) // 2, len(stream) - 1):
        with pytest.raises(CorruptStream):
            decompress(codec, stream[:size])


@every_form
def test_damage_raises_nothing_but_the_two_named_errors(codec, encode):
    rng = random.Random(2)
    refused = 0
    for _ in range(200):
        stream = bytearray(encode(TEXT[:200]))
        stream[rng.randrange(len(stream))] = rng.randrange(256)
        try:
            assert len(decompress(codec, stream, 10_000)) <= 10_000
        except (CorruptStream, DecompressedTooLarge):
            refused += 1
    assert refused


@every_form
def test_memory_follows_the_content_and_stops_at_the_limit(codec, encode):
    small, bomb = encode(TEXT), encode(bytes(2**23))
    tracemalloc.start()
    try:
        decompress(codec, small, 2**30)
        with pytest.raises(DecompressedTooLarge):
            decompress(codec, bomb, 2**20)
        assert tracemalloc.get_traced_memory()[1] < 1.5 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("padding", [b"\0", bytes(100_000), b"\x1f", b"anything else"], ids=len)
def test_what_follows_gzip_is_ignored(padding):
    assert decompress(Codec.GZIP, in_two(gzip.compress)(TEXT) + padding) == TEXT


def test_what_follows_zstd_is_not():
    with pytest.raises(CorruptStream):
        decompress(Codec.ZSTD, zstandard.compress(TEXT) + bytes(8))


@pytest.mark.parametrize("name", ["gzip", "zstd"])
def test_empty_frames_count_towards_the_limit(name):
    codec, encode = FORMS[name]
    stream = encode(b"") * 2000 + encode(b"last")
    assert decompress(codec, stream) == b"last"
    with pytest.raises(DecompressedTooLarge):
        decompress(codec, stream, 2**20)


def test_a_size_that_snappy_cannot_hold_is_not_believed():
    with pytest.raises(CorruptStream, match="cannot hold"):
        decompress(Codec.SNAPPY, b"\xff\xff\xff\xff\x03abc")


def test_linked_lz4_blocks_are_refused_as_java_refuses_them():
    with pytest.raises(CorruptStream, match="linked"):
        decompress(Codec.LZ4, lz4.frame.compress(TEXT, block_linked=True))


def test_an_unknown_codec_is_named():
    with pytest.raises(CorruptStream, match="codec 5"):
        decompress(5, b"")


def test_we_write_the_framings_that_every_client_reads():
    assert compress(Codec.SNAPPY, TEXT)[:16] == b"\x82SNAPPY\0\0\0\0\1\0\0\0\1"
    assert zstandard.frame_content_size(compress(Codec.ZSTD, TEXT)) == len(TEXT)
    frame = lz4.frame.get_frame_info(compress(Codec.LZ4, TEXT))
    assert (frame["block_linked"], frame["block_size"]) == (False, 65536)


@pytest.mark.parametrize(
    ("codec", "levels"),
    [(Codec.GZIP, [-1, 1, 9]), (Codec.LZ4, [1, 9, 17]), (Codec.ZSTD, [-131072, 0, 22])],
)
def test_the_ends_of_kafkas_level_ranges_work(codec, levels):
    streams = {compress(codec, memoryview(TEXT[:20_000]), level) for level in levels}
    assert len(streams) > 1
    assert all(decompress(codec, stream) == TEXT[:20_000] for stream in streams)
