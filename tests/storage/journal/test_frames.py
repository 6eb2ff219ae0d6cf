import pytest

from storage.journal.frames import ENTRY, Extent, format_frame, parse_frames

NEW, OLD = b"new-gene", b"old-gene"
ONE, OTHER = b"1" * 20, b"2" * 20


def frame(position, data, generation=NEW, log_id=ONE, base_offset=0):
    entry = bytearray(ENTRY.pack(log_id, base_offset, position, len(data)) + data)
    return b"".join(format_frame(generation, [entry]))


def test_writes_that_adjoin_in_one_segment_are_joined():
    frames = [
        frame(0, b"ab"),
        frame(0, b"x", log_id=OTHER),
        frame(2, b"c"),
        frame(9, b"d"),
        frame(10, b"e", base_offset=7),
    ]
    assert parse_frames(NEW, b"".join(frames) + bytes(100)) == (
        {ONE: [(0, 0, b"abc"), (0, 9, b"d"), (7, 10, b"e")], OTHER: [(0, 0, b"x")]},
        [],
        None,
    )


@pytest.mark.parametrize("rest", [b"", bytes(100), frame(2, b"stale", OLD) * 2])
def test_a_last_frame_that_is_torn_anywhere_is_neither_replayed_nor_damage(rest):
    first, last = frame(0, b"ab"), frame(2, b"torn")
    for kept in range(len(last)):
        content = first + last[:kept] + rest[kept:]
        assert parse_frames(NEW, content)[:2] == ({ONE: [Extent(0, 0, b"ab")]}, [])


def test_a_bad_byte_in_an_earlier_frame_is_reported_and_costs_that_frame_alone():
    first, middle, last = frame(0, b"a"), frame(1, b"b"), frame(2, b"c")
    for position in range(len(middle)):
        damaged = bytearray(middle)
        damaged[position] ^= 1
        found = parse_frames(NEW, first + damaged + last)
        assert found == ({ONE: [(0, 0, b"a"), (0, 2, b"c")]}, [len(first)], None)


@pytest.mark.parametrize("rest", [b"", bytes(100), frame(2, b"stale", OLD)])
def test_a_bad_byte_anywhere_in_the_last_frame_is_noticed(rest):
    first, last = frame(0, b"a"), frame(1, b"b")
    assert parse_frames(NEW, first + last + rest).torn_at is None
    for position in range(len(last)):
        damaged = bytearray(last)
        damaged[position] ^= 1
        assert parse_frames(NEW, first + damaged + rest) == ({ONE: [(0, 0, b"a")]}, [], len(first))
