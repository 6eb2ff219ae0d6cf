"""The first look at a frame, in C and in Python."""

import pytest

from protocol import codec
from protocol.codec import frames
from protocol.header import RequestHeader, write_request_header
from protocol.messages.heartbeat import HeartbeatRequest
from tests.protocol.leaks import blocks_leaked_by

VERSION = 4
HEADER = write_request_header(RequestHeader(HeartbeatRequest.API_KEY, VERSION, -1, "me"), True)
on_both_sides = pytest.mark.parametrize("side", [codec, frames], ids=["installed", "python"])


@on_both_sides
def test_a_frames_size_is_signed_and_read_only_from_within_the_buffer(side):
    data = memoryview(b"\0\0\1\2" + b"\xff\xff\xff\xfe")
    assert [side.frame_size(data, at) for at in (0, 1, 4)] == [0x0102, 0x0102FF, -2]
    for outside in (-1, -8, 5, 8, 2**62):
        with pytest.raises(IndexError):
            side.frame_size(data, outside)


@on_both_sides
def test_a_header_repeats_if_all_but_its_correlation_id_does(side):
    for position in range(len(HEADER)):
        other = bytearray(HEADER + b"body")
        other[position] ^= 1
        wanted = other[4:8] if 4 <= position < 8 else None
        assert side.id_if_repeated(memoryview(other), HEADER) == wanted
        assert side.id_if_repeated(memoryview(HEADER)[:position], HEADER) is None


@on_both_sides
def test_it_leaks_nothing_and_lets_go_of_the_buffer(side):
    data = bytearray(HEADER)

    def work():
        assert side.frame_size(memoryview(data), 0) > 0
        assert side.id_if_repeated(memoryview(data), HEADER)

    assert blocks_leaked_by(work) < 500
    data.clear()  # which raises while any view of it is left
