"""The compiled kernel against its Python version, on seeded random batches, sound and damaged."""

import random
from array import array

import pytest

from protocol.records import kernel, python_kernel
from protocol.records.batch import (
    CONTROL,
    DELETE_HORIZON,
    HEADER_SIZE,
    INT64_MAX,
    INT64_MIN,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
    CorruptBatch,
    emptied,
    has_valid_crc,
    iter_batches,
    read_header,
    seal,
)
from protocol.records.builder import build_batch
from protocol.records.filter_rules import SLOT_BYTES, FilterRules
from protocol.records.record import Record, read_records

# Two messages with one MD5, after Wang and Yu's collision of 2004.
COLLIDING = bytes.fromhex(
    "d131dd02c5e6eec4693d9a0698aff95c2fcab58712467eab4004583eb8fb7f89"
    "55ad340609f4b30283e488832571415a085125e8f7cdc99fd91dbdf280373c5b"
    "d8823e3156348f5bae6dacd436c919c6dd53e2b487da03fd02396306d248cda0"
    "e99f33420f577ee8ce54b67080a80d1ec69821bcb6a8839396f9652b6ff72a70"
)
COLLIDING_KEYS = (
    COLLIDING,
    bytes(b ^ 0x80 * (i % 64 in (19, 45, 59)) for i, b in enumerate(COLLIDING)),
)


@pytest.fixture(params=["compiled", "python"])
def either(request):
    return python_kernel if request.param == "python" else request.getfixturevalue("compiled")


def random_keys(rng):
    longest = rng.choice([4, 48, 140])
    return [None, *(rng.randbytes(rng.randrange(longest)) for _ in range(12))]


def random_batch(rng, keys, base_offset):
    times = rng.choice([range(90, 110), [-1, 100], [INT64_MIN, -5, 100, INT64_MAX]])
    batch = build_batch(
        [
            Record(
                rng.choice(keys),
                rng.choice([None, b"", rng.randbytes(rng.randrange(150))]),
                rng.choice(times),
                headers=rng.choice([(), (), [("a", b"b"), ("", None)]]),
            )
            for _ in range(rng.choice([1, 1, 2, 3, 9, 35]))
        ]
    )
    header = read_header(batch)
    header.base_offset = base_offset
    header.attributes = rng.choice([0, 0, LOG_APPEND_TIME, DELETE_HORIZON, TRANSACTIONAL])
    seal(batch, header)
    return batch if rng.random() < 0.9 else emptied(header)


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 0, 1, 1, 3]) if data else 0):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)])
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def random_chunk(rng):
    keys, chunk, ends = random_keys(rng), b"", [-1]
    for _ in range(rng.randrange(1, 5)):
        batch = random_batch(rng, keys, ends[-1] + rng.choice([1, 1, 4]))
        ends.append(read_header(batch).last_offset)
        chunk += batch
    return keys[1:], chunk, ends[1:]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except CorruptBatch:
        return "corrupt"


def agree(name, *arguments):
    expected = outcome(getattr(python_kernel, name), *arguments)
    assert outcome(getattr(kernel, name), *arguments) == expected
    return expected


def check_scan(rng):
    batch = random_batch(rng, random_keys(rng), 0)
    header = read_header(batch)
    count = header.record_count + rng.choice([0] * 8 + [1, -1])
    bounds = rng.choice([(95, 105), (INT64_MIN, INT64_MAX)])
    records = damaged(rng, batch[HEADER_SIZE:])
    return agree("scan_records", records, count, header.base_timestamp, *bounds, rng.random() < 0.5)


def check_search(rng):
    chunk = damaged(rng, random_chunk(rng)[1])
    agree("measure_sound_batches", chunk, rng.choice([0, TRANSACTIONAL | CONTROL]))
    return agree("find_timestamp", chunk, rng.randrange(90, 112), rng.randrange(20))


def check_cleaning(rng):
    keys, chunk, ends = random_chunk(rng)
    max_keys, salt = rng.choice([2, 8, 100]), rng.randbytes(rng.choice([0, 8, 16]))
    window = rng.randrange(5), rng.choice([30, INT64_MAX])
    rules = FilterRules(
        anchors=array("q", [end for end in ends if rng.random() < 0.5]),
        keep_from=rng.choice([10, INT64_MAX]),
        keep_keyless=rng.random() < 0.5,
        expired_by=rng.choice([INT64_MIN, 100, INT64_MAX]),
        new_horizon=rng.choice([-1, 0, 10**12, INT64_MAX]),
    )
    suspect = damaged(rng, chunk)
    results = []
    for side in (python_kernel, kernel):
        latest = side.OffsetMap(max_keys + 1, max_keys, salt)
        filled = latest.fill(chunk, *window), len(latest), [latest.get(key) for key in keys]
        refilled = outcome(side.OffsetMap(1001, 1000, salt).fill, suspect, *window)
        results.append((filled, refilled, outcome(side.filter_batches, suspect, latest, rules)))
    assert results[0] == results[1]
    return results[0][-1]


@pytest.mark.parametrize("check", [check_scan, check_search, check_cleaning])
def test_the_kernel_agrees_with_its_python_version(compiled, check):
    outcomes = [check(random.Random(seed)) for seed in range(400)]
    assert 20 < outcomes.count("corrupt") < 300


def test_the_kernel_and_its_python_version_find_the_same_batches_valid(compiled):
    verdicts = []
    for seed in range(1500):
        rng = random.Random(seed)
        batch = bytearray(
            damaged(rng, random_batch(rng, random_keys(rng), rng.choice([0] * 9 + [1])))
        )
        if len(batch) >= HEADER_SIZE and rng.random() < 0.8:  # so that the CRC hides no other flaw
            header = read_header(batch)
            header.producer_id, header.base_sequence = rng.choices([-1, 0, 5], k=2)
            seal(batch, header)
        bounds = rng.choice([(95, 105), (INT64_MIN, INT64_MAX)])
        verdicts.append(agree("header_if_valid", batch, *bounds, rng.random() < 0.5))
    assert 50 < sum(map(bool, verdicts)) < 1000


@pytest.mark.parametrize("size", [10, 40_000])
def test_a_flipped_bit_is_a_flaw_whichever_code_computes_the_crc(compiled, size):
    batch = build_batch([Record(None, bytes(size))])
    assert agree("header_if_valid", batch, INT64_MIN, INT64_MAX, False) == read_header(batch)
    batch[-2] ^= 1
    assert agree("header_if_valid", batch, INT64_MIN, INT64_MAX, False) is None


@pytest.mark.parametrize(("offset", "epoch"), [(0, -1), (2**40 + 7, 3), (INT64_MAX, 2**31 - 1)])
def test_a_stamp_changes_the_offset_and_the_epoch_alone(either, offset, epoch):
    batch = build_batch([Record(b"key", b"value")])
    expected = read_header(batch)
    expected.base_offset, expected.leader_epoch = offset, epoch
    either.stamp(memoryview(batch), offset, epoch)
    assert read_header(batch) == expected
    assert has_valid_crc(batch)
    with pytest.raises(CorruptBatch):
        either.stamp(batch[: HEADER_SIZE - 1], offset, epoch)


def test_the_kernel_and_its_python_version_encode_records_alike(compiled):
    rng, times = random.Random(0), [INT64_MIN, -1, 0, 100, INT64_MAX]

    def field():
        return rng.choice([None, b"", rng.randbytes(rng.choice([1, 63, 64, 9000]))])

    for count in [0, 1, 70, 70]:
        headers = [[], [("caf\xe9", field()), ("", field())]]
        records = [
            Record(field(), field(), rng.choice(times), 0, rng.choice(headers))
            for _ in range(count)
        ]
        assert len(agree("encode_records", records, rng.choice(times))) >= 7 * count
        for producer in [(0, -1, -1, -1), (TRANSACTIONAL, INT64_MAX, 2**15 - 1, 2**31 - 1)]:
            assert not records or has_valid_crc(agree("encode_batch", records, *producer))


def test_a_key_has_one_digest_alone_and_among_others(compiled):
    keys = [bytes([length]) * length for length in range(200)]
    latest = compiled.OffsetMap(1000, 900, b"8 bytes!")
    latest.fill(build_batch([Record(key, b"") for key in keys]), 0, 200)
    assert [latest.get(key) for key in keys] == list(range(200))


@pytest.mark.parametrize("max_slots", [5001, 10**8])
def test_the_map_grows_with_its_keys_and_loses_none(compiled, max_slots):
    keys = [b"%d" % n for n in range(5000)]
    latest = compiled.OffsetMap(max_slots, max_slots - 1, b"salt")
    assert latest.size_bytes < 50_000
    assert latest.fill(build_batch([Record(key, b"") for key in keys]), 0, 5000) == (4999, False)
    assert [latest.get(key) for key in keys] == list(range(5000))
    assert latest.size_bytes <= min(max_slots, 4 * len(keys)) * SLOT_BYTES


@pytest.mark.parametrize(("salt", "distinct"), [(b"", 1), (b"any salt", 2)])
def test_the_digest_is_md5_and_a_salt_parts_keys_that_collide(either, salt, distinct):
    latest = either.OffsetMap(10, 9, salt)
    latest.fill(build_batch([Record(key, b"") for key in COLLIDING_KEYS]), 0, 2)
    assert len(latest) == distinct


def test_a_full_map_stops_at_the_next_keyed_record_even_for_a_key_that_it_holds(either):
    batch = build_batch([Record(key, b"") for key in (b"a", b"b", b"a")])
    assert either.OffsetMap(3, 2, b"").fill(batch, 0, 3) == (1, True)


def test_a_horizon_leaves_the_records_as_they_were(either):
    records = [Record(b"k", None, 5 + n, n, (("h", b"v"),)) for n in range(500)]
    rules = FilterRules(anchors=array("q"), new_horizon=INT64_MAX)
    output, read, kept = either.filter_batches(
        build_batch(records), either.OffsetMap(2, 1, b""), rules
    )
    (batch,) = iter_batches(output)
    assert has_valid_crc(batch) and read_header(batch).delete_horizon == INT64_MAX
    assert (list(read_records(batch)), read, kept) == (records, 500, 500)


def test_the_lists_of_misfits_are_bounded(either):
    batch = build_batch([Record(None, b"", 5), Record(b"k", b"", 5)] * 1100)
    _, _, keyless, untimely = either.scan_records(batch[HEADER_SIZE:], 2200, 5, 6, 7, True)
    assert (keyless, untimely) == (list(range(0, 2000, 2)), list(range(1, 2000, 2)))
