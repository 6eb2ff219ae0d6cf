"""Reading pipelined requests that share a header, in C and in Python."""

import random

import pytest

from protocol import codec
from protocol.codec import repeats
from protocol.header import RequestHeader, request_frame, write_request_header
from protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from tests.protocol.both_repeats import agreed_repeats
from tests.protocol.leaks import blocks_leaked_by

VERSION, LIMIT = 4, 100
HEADER = write_request_header(RequestHeader(HeartbeatRequest.API_KEY, VERSION, -1, "me"), True)
decode, frame = codec.decoder(HeartbeatRequest, VERSION), codec.framer(HeartbeatResponse, VERSION)
on_both_sides = pytest.mark.parametrize("side", [codec, repeats], ids=["installed", "twin"])


def heartbeat(number, group="g", version=VERSION, client_id="me"):
    return request_frame(HeartbeatRequest(group, number), version, number, client_id)


def numbers_in(frames):
    return [each.generation_id for each, _, _ in agreed_repeats(frames, HEADER, LIMIT, decode)]


@on_both_sides
def test_a_frames_size_is_signed_and_read_only_from_within_the_buffer(side):
    frames = memoryview(b"\0\0\1\2" + b"\xff\xff\xff\xfe")
    assert [side.frame_size(frames, at) for at in (0, 1, 4)] == [0x0102, 0x0102FF, -2]
    for outside in (-1, -8, 5, 8, 2**62):
        with pytest.raises(IndexError):
            side.frame_size(frames, outside)


@on_both_sides
def test_a_header_repeats_if_all_but_its_correlation_id_does(side):
    for position in range(len(HEADER)):
        other = bytearray(HEADER + b"body")
        other[position] ^= 1
        wanted = other[4:8] if 4 <= position < 8 else None
        assert side.id_if_repeated(memoryview(other), HEADER) == wanted
        assert side.id_if_repeated(memoryview(HEADER)[:position], HEADER) is None


def test_it_gives_each_request_with_its_id_and_its_end():
    frames = [heartbeat(7), heartbeat(300, "longer")]
    assert agreed_repeats(b"".join(frames), HEADER, LIMIT, decode) == [
        (HeartbeatRequest("g", 7), (7).to_bytes(4), len(frames[0])),
        (HeartbeatRequest("longer", 300), (300).to_bytes(4), sum(map(len, frames))),
    ]


@pytest.mark.parametrize(
    "other",
    [
        heartbeat(3, version=3),
        heartbeat(3, client_id="mE"),
        heartbeat(3, "g" * LIMIT),
        len(HEADER).to_bytes(4) + HEADER,
        (len(HEADER) - 1).to_bytes(4) + heartbeat(3)[4:],
        b"\xff\xff\xff\xff" + heartbeat(3)[4:],
    ],
    ids=["version", "client", "too large", "malformed", "shorter than a header", "negative size"],
)
def test_it_ends_before_a_frame_that_differs(other):
    assert numbers_in(heartbeat(1) + heartbeat(2) + other + heartbeat(4)) == [1, 2]


def test_it_ends_before_an_unfinished_frame():
    for size in range(len(heartbeat(2))):
        assert numbers_in(heartbeat(1) + heartbeat(2)[:size]) == [1]


def test_it_takes_a_bounded_number():
    assert numbers_in(b"".join(map(heartbeat, range(200)))) == list(range(repeats.MAX_REPEATS))


def test_both_sides_agree_on_damaged_frames():
    rng, counts = random.Random(6), set()
    for _ in range(2000):
        frames = bytearray(b"".join(map(heartbeat, range(3))))
        frames[rng.randrange(len(frames))] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(40)])
        counts.add(len(numbers_in(bytes(frames))))
    assert counts == {0, 1, 2, 3}


@on_both_sides
def test_replies_carry_their_requests_ids_and_none_is_no_reply(side):
    run = side.Repeats(memoryview(b"".join(map(heartbeat, (5, 6, 7)))), HEADER, LIMIT, decode)
    responses = [HeartbeatResponse(error_code=each.generation_id) for each in run]
    wanted = [frame(each.error_code.to_bytes(4) + b"\0", each) for each in responses]
    assert run.replies([responses[0], None, responses[2]], b"\0", frame) == wanted[0] + wanted[2]
    assert run.replies([None, None], b"\0", frame) == b""
    with pytest.raises(IndexError):
        run.replies(responses * 2, b"\0", frame)


@on_both_sides
def test_it_leaks_nothing_and_lets_go_of_the_buffer(side):
    frames = bytearray(heartbeat(1) + heartbeat(2) + len(HEADER).to_bytes(4) + HEADER)

    def work():
        assert side.frame_size(memoryview(frames), 0) > 0
        run = side.Repeats(memoryview(frames), HEADER, LIMIT, decode)
        assert run.replies([HeartbeatResponse() for _ in run], b"\0", frame)

    assert blocks_leaked_by(work) < 500
    frames.clear()  # which raises while any view of it is left
