"""Both codecs count the error codes in the frames that they write."""

import random
from collections import Counter

import pytest
from msgspec import to_builtins

from protocol.codec import Response, decode, encode, framer
from protocol.codec.generated import Generated
from protocol.codec.layout import layout_of
from tests.protocol.random_messages import MESSAGES, random_message

RESPONSES = {name: cls for name, cls in MESSAGES.items() if issubclass(cls, Response)}


def codes_in(value):
    if isinstance(value, dict):
        yield from filter(None, map(value.get, ("error_code", "partition_error_code")))
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from codes_in(each)


@pytest.mark.parametrize("cls", RESPONSES.values(), ids=RESPONSES)
def test_each_code_that_a_client_reads_is_counted(cls):
    rng = random.Random(cls.__name__)
    for version in cls.VERSIONS:
        message, usual, in_python = random_message(cls, version, rng), Counter(), Counter()
        framer(cls, version, usual)(b"", message)
        Generated(layout_of(cls, version), "", in_python).frame(b"", message)
        read = to_builtins(decode(cls, version, encode(message, version)))
        assert usual == in_python == Counter(codes_in(read))
