"""The native codec takes all that the generated one does, and nothing else."""

import itertools
import random

import pytest

from protocol.codec import COMPILED
from protocol.messages.fetch import FetchRequest
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.protocol.both_codecs import REFUSED, agreed, both_codecs
from tests.protocol.leaks import blocks_leaked_by
from tests.protocol.random_messages import MESSAGES, random_message

pytestmark = pytest.mark.skipif(not COMPILED, reason="the native codec is not built")

PATCHES = [b"\0", b"\1", b"\x7f\xff\xff\xff", b"\xff\xff\xff\xfe", b"\xff" * 6, b"\x80", b"\1\0\1"]


@pytest.mark.parametrize("cls", MESSAGES.values(), ids=MESSAGES)
def test_the_codecs_agree_on_sound_and_damaged_messages(cls):
    rng = random.Random(cls.__name__)
    for version in cls.VERSIONS:
        message = random_message(cls, version, rng)
        data = agreed(cls, version, "encode", message)
        assert agreed(cls, version, "decode", memoryview(data), 0) == message
        assert agreed(cls, version, "frame", b"header", message) != REFUSED
        for position in rng.sample(range(len(data)), min(len(data), 20)):
            patch = rng.choice(PATCHES)
            damaged = data[:position] + patch + data[position + len(patch) :]
            agreed(cls, version, "decode", memoryview(damaged), 0)
            assert agreed(cls, version, "decode", memoryview(data[:position]), 0) == REFUSED


def test_a_string_does_not_depend_on_the_one_read_before_it():
    native, _ = both_codecs(MetadataRequest, 1)
    texts = [b"", b"a", b"b", b"ab", b"a\0", b"\xff", "\ufffd".encode(), b"x" * 255, b"x" * 256]
    for pair in itertools.product(texts, repeat=2):
        data = (2).to_bytes(4) + b"".join(len(text).to_bytes(2) + text for text in pair)
        names = [topic.name for topic in native.decode(memoryview(data), 0).topics]
        assert names == [text.decode(errors="replace") for text in pair]


def test_a_tag_that_comes_twice_keeps_its_last_value_and_leaks_nothing():
    native, _ = both_codecs(FetchRequest, 12)
    untagged = native.encode(FetchRequest())[:-1]
    data = memoryview(untagged + b"\2" + b"\0\4\4one" + b"\0\4\4two")

    def work():
        assert native.decode(data, 0).cluster_id == "two"
        assert native.decode(data[:-1], 0) == REFUSED

    assert blocks_leaked_by(work) < 500


def test_the_native_codec_leaks_nothing():
    native, _ = both_codecs(MetadataRequest, 12)
    sound = MetadataRequest([MetadataRequestTopic(name="some topic")] * 50)
    unsound = MetadataRequest([*sound.topics, MetadataRequestTopic(name="x" * 40_000)])
    data = memoryview(native.encode(sound))

    def work():
        assert native.decode(data, 0) == sound and native.frame(b"", sound)[4:] == data
        assert native.decode(data[:-2], 0) == native.encode(unsound) == REFUSED

    assert blocks_leaked_by(work) < 500
