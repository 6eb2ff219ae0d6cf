"""The kernel's lz4 decoder against the library's. It may decline more, and never accept more."""

import random

import lz4.block
import lz4.frame
import pytest

from protocol.records import python_kernel
from protocol.records.batch import HEADER_SIZE, INT64_MAX, INT64_MIN, assemble, read_header
from protocol.records.builder import build_batch
from protocol.records.compression import Codec
from protocol.records.record import Record

BLOCK_BYTES = 65536
ANY_TIME = INT64_MIN, INT64_MAX
FRAME_START = bytes.fromhex("04224d18604082")  # as Java and librdkafka write it


def random_records(rng):
    """They repeat at every distance, and in the bytes that the checks look at."""

    def field():
        unit = rng.randbytes(rng.choice([1, 2, 7, 15, 16, 17, 40, 300]))
        return rng.choice([None, b"", unit, unit * rng.randrange(1, 20)])

    fields = [field() for _ in range(6)]
    return [
        Record(
            rng.choice(fields) or b"k",
            rng.choice([*fields, bytes(60)]),
            rng.randrange(90, 110),
            headers=[("h", rng.choice([None, b"", b"v"]))] * rng.choice([0, 0, 1, 30]),
        )
        for _ in range(rng.choice([1, 2, 5]))
    ] + [Record(b"k", bytes(100), 100)]


def with_frame(batch, frame):
    header = read_header(batch)
    header.attributes = Codec.LZ4
    return assemble(header, frame)


def compressed(batch, **options):
    return with_frame(batch, lz4.frame.compress(batch[HEADER_SIZE:], block_linked=False, **options))


def with_block(batch, block):
    return with_frame(batch, FRAME_START + len(block).to_bytes(4, "little") + block + bytes(4))


def verdicts(kernel, batch, bounds=ANY_TIME, keyed=False, limit=2**20):
    return tuple(
        side.has_flawless_lz4(batch, *bounds, keyed, limit) for side in (kernel, python_kernel)
    )


@pytest.mark.parametrize("store_size", [False, True])
@pytest.mark.parametrize("level", [0, 12])
def test_the_usual_frames_are_accepted_up_to_the_limit(compiled, store_size, level):
    for seed in range(100):
        plain = build_batch(random_records(random.Random(seed)))
        batch = compressed(plain, store_size=store_size, compression_level=level)
        size = len(plain) - HEADER_SIZE
        assert verdicts(compiled, batch, limit=size) == (True, True)
        assert verdicts(compiled, batch, limit=size - 1) == (False, False)


def test_damage_is_never_accepted_where_the_library_refuses_it(compiled):
    seen = []
    for seed in range(4000):
        rng = random.Random(seed)
        batch = compressed(build_batch(random_records(rng)), store_size=rng.random() < 0.5)
        at = rng.choice([rng.randrange(len(batch)), -rng.randrange(1, 20), HEADER_SIZE + seed % 19])
        batch[at] = rng.choice([0, 1, 0x0F, 0xF0, 0xFF, batch[at] ^ 1 << rng.randrange(8)])
        seen.append(verdicts(compiled, batch))
    assert (True, False) not in seen
    assert min(seen.count((True, True)), seen.count((False, False))) > 400


def test_a_block_that_is_cut_anywhere_is_declined(compiled):
    plain = build_batch(random_records(random.Random(1)))
    block = bytes(compressed(plain, store_size=False)[HEADER_SIZE + len(FRAME_START) + 4 : -4])
    accepted = [
        size
        for size in range(len(block) + 1)
        if verdicts(compiled, with_block(plain, block[:size]))[0]
    ]
    assert accepted == [len(block)]


@pytest.mark.parametrize(
    ("distance", "match", "last", "accepted"),
    [
        (1, 7, 5, True),
        (1, 8, 4, False),  # Java's decoder insists on five last literals
        (1, 4, 7, False),  # and on twelve bytes from the last match on
        (0, 7, 5, False),
        (15, 7, 5, False),  # from before the start
    ],
)
def test_the_rules_of_a_block_are_kept(compiled, distance, match, last, accepted):
    plain = build_batch([Record(None, bytes(7 + match + last), 100)])
    records = bytes(plain[HEADER_SIZE:])
    first = bytes([14 << 4 | match - 4]) + records[:14] + distance.to_bytes(2, "little")
    batch = with_block(plain, first + bytes([last << 4]) + records[14 + match :])
    assert verdicts(compiled, batch)[0] == accepted


@pytest.mark.parametrize("excess", [-1, 0, 1, 17, 100_000])
@pytest.mark.parametrize("tail", [b"", random.Random(0).randbytes(300)], ids=["match", "literals"])
def test_a_block_holds_no_more_than_its_frame_says(compiled, excess, tail):
    overhead = len(build_batch([Record(None, bytes(BLOCK_BYTES))])) - HEADER_SIZE - BLOCK_BYTES
    plain = build_batch([Record(None, tail.rjust(BLOCK_BYTES + excess - overhead, b"\0"), 100)])
    batch = with_block(plain, lz4.block.compress(plain[HEADER_SIZE:], store_size=False))
    assert verdicts(compiled, batch) == (excess <= 0, excess <= 0)


@pytest.mark.parametrize("option", ["content_checksum", "block_checksum"])
def test_a_frame_with_checksums_is_left_to_the_library(compiled, option):
    batch = compressed(build_batch(random_records(random.Random(0))), **{option: True})
    assert verdicts(compiled, batch) == (False, True)


def test_the_records_are_checked(compiled):
    plain = build_batch([Record(None, bytes(50), 100), Record(b"k", bytes(50), 104)])
    assert verdicts(compiled, compressed(plain), bounds=(100, 104)) == (True, True)
    assert verdicts(compiled, compressed(plain), bounds=(101, 104)) == (False, False)
    assert verdicts(compiled, compressed(plain), keyed=True) == (False, False)
    for position in (42, 60, HEADER_SIZE + 3):  # the largest timestamp, the count, an offset
        flawed = plain.copy()
        flawed[position] += 2
        assert verdicts(compiled, compressed(flawed)) == (False, False)
