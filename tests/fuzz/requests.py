"""Both codecs find a frame malformed, or a request that means the same when it is sent again."""

import random

from protocol import codec
from protocol.codec import Request
from protocol.errors import MalformedMessage
from protocol.header import REQUEST_START, read_request_header, request_frame
from tests.protocol.both_codecs import REFUSED, agreed, both_codecs
from tests.protocol.random_messages import MESSAGES, random_message

REQUESTS = {cls.API_KEY: cls for cls in MESSAGES.values() if issubclass(cls, Request)}
DECODERS = {
    (key, version): both_codecs(cls, version)[1]._decode
    for key, cls in REQUESTS.items()
    for version in cls.VERSIONS
}


def seeds():
    dice = random.Random(1)
    for key, version in DECODERS:
        yield request_frame(random_message(REQUESTS[key], version, dice), version, 1, "client")[4:]


def check(data):
    if len(data) < REQUEST_START.size:
        return
    key, version, _ = REQUEST_START.unpack_from(data)
    if (key, version) not in DECODERS:
        return
    cls, frame = REQUESTS[key], memoryview(data)
    try:
        _, position = read_request_header(frame, 0, cls.is_flexible(version))
    except MalformedMessage:
        return
    assert codec.id_if_repeated(frame, data[:position]) == data[4:8]
    request = agreed(cls, version, "decode", frame, position)
    if request == REFUSED:
        return
    again = agreed(cls, version, "encode", request)
    if again == REFUSED:  # replacing bad UTF-8 can make a string too long
        return
    assert agreed(cls, version, "decode", memoryview(again), 0) == request
