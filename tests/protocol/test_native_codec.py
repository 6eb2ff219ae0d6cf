"""The native codec takes all that the generated one does, and nothing else."""

import gc
import random
import sys

import pytest

from protocol.codec import COMPILED
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.protocol.both_codecs import REFUSED, agreed, both_codecs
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


def test_the_native_codec_leaks_nothing():
    native, _ = both_codecs(MetadataRequest, 12)
    sound = MetadataRequest([MetadataRequestTopic(name="some topic")] * 50)
    unsound = MetadataRequest([*sound.topics, MetadataRequestTopic(name="x" * 40_000)])
    data = memoryview(native.encode(sound))

    def blocks_after_work():
        for _ in range(1000):
            assert native.decode(data, 0) == sound and native.frame(b"", sound)[4:] == data
            assert native.decode(data[:-2], 0) == native.encode(unsound) == REFUSED
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after_work()
    assert blocks_after_work() - before < 500
