"""Every version of every message, against an independent codec and against damaged input."""

import contextlib
import random

import pytest

from protocol.codec import decode, decoder, encode
from protocol.errors import MalformedMessage
from tests.protocol.oracles import kio_class, oracle_bytes
from tests.protocol.random_messages import APIS, MESSAGES, random_message

every_message = pytest.mark.parametrize("cls", MESSAGES.values(), ids=MESSAGES)


def samples(cls, per_version):
    for version in cls.VERSIONS:
        rng = random.Random(f"{cls.__name__} {version}")
        for _ in range(per_version):
            yield version, random_message(cls, version, rng)


@every_message
def test_both_directions_agree_with_an_independent_codec(cls):
    for version, message in samples(cls, 20):
        expected = oracle_bytes(message, version)
        assert encode(message, version) == expected, (version, message)
        assert decode(cls, version, expected) == message, version


@every_message
def test_a_message_cut_at_any_byte_is_malformed(cls):
    for version, message in samples(cls, 2):
        data, read = memoryview(encode(message, version)), decoder(cls, version)
        for length in range(len(data)):
            try:
                read(data[:length], 0)
            except MalformedMessage:
                continue
            pytest.fail(f"v{version} of {message} was read from {length} of {len(data)} bytes")


@every_message
def test_overwritten_bytes_raise_nothing_but_malformed_message(cls):
    rng = random.Random(cls.__name__)
    patches = [b"\0", b"\x7f\xff\xff\xff", b"\xff\xff\xff\xfe", b"\xff" * 6, b"\x80", b"\x01\x00"]
    for version, message in samples(cls, 3):
        data = encode(message, version)
        for position in rng.sample(range(len(data)), min(len(data), 25)):
            patch = rng.choice(patches)
            with contextlib.suppress(MalformedMessage):
                damaged = data[:position] + patch + data[position + len(patch) :]
                assert isinstance(decode(cls, version, damaged), cls)


@every_message
def test_a_message_of_any_version_can_be_written_at_every_other(cls):
    for _, message in samples(cls, 1):
        for version in cls.VERSIONS:
            data = encode(message, version)
            assert encode(decode(cls, version, data), version) == data


def test_each_api_has_its_own_key_and_a_response_with_the_same_versions():
    assert len({request.API_KEY for request in APIS}) == len(APIS) > 40
    for request, response in APIS.items():
        assert kio_class(request, request.VERSIONS[-1]).__api_key__ == request.API_KEY
        assert request.VERSIONS == response.VERSIONS
        assert request.FLEXIBLE_FROM == response.FLEXIBLE_FROM
