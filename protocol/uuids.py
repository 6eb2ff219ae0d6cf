"""Kafka's ids for topics, clusters and directories: 16 bytes, shown as 22 URL-safe characters."""

import base64
import os
import re

ZERO_UUID = bytes(16)

_TEXT_FORM = re.compile(r"([A-Za-z0-9_-]{22})(?:==)?")


def random_uuid() -> bytes:
    """A version 4 UUID, which can never be one of the small values that Kafka reserves."""
    while True:
        uuid = bytearray(os.urandom(16))
        uuid[6] = uuid[6] & 0x0F | 0x40
        uuid[8] = uuid[8] & 0x3F | 0x80
        # With a leading dash the id would read as an option on a command line.
        if not uuid_to_text(bytes(uuid)).startswith("-"):
            return bytes(uuid)


def uuid_to_text(uuid: bytes) -> str:
    return base64.urlsafe_b64encode(uuid).rstrip(b"=").decode()


def uuid_from_text(text: str) -> bytes:
    """Raises ValueError unless `text` is the base64 form of exactly 16 bytes."""
    match = _TEXT_FORM.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a Kafka UUID (22 characters of URL-safe base64)")
    return base64.urlsafe_b64decode(match[1] + "==")
