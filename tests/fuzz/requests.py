"""A frame is either malformed, or a request that means the same when it is sent again."""

import random

from protocol.codec import Request, decoder, encode
from protocol.errors import MalformedMessage, UnencodableMessage
from protocol.header import REQUEST_START, read_request_header, request_frame
from tests.protocol.random_messages import MESSAGES, random_message

REQUESTS = {cls.API_KEY: cls for cls in MESSAGES.values() if issubclass(cls, Request)}
DECODERS = {
    (key, version): decoder(cls, version)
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
    if (decode := DECODERS.get((key, version))) is None:
        return
    frame = memoryview(data)
    try:
        _, position = read_request_header(frame, 0, REQUESTS[key].is_flexible(version))
        request = decode(frame, position)
    except MalformedMessage:
        return
    try:
        again = encode(request, version)
    except UnencodableMessage:  # replacing bad UTF-8 can make a string too long
        return
    assert decode(memoryview(again), 0) == request
