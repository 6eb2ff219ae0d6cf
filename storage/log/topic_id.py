"""`partition.metadata`, the file that says which topic a log belongs to."""

import re
from contextlib import suppress

from protocol.uuids import uuid_from_text, uuid_to_text

METADATA_FILE = "partition.metadata"

_TOPIC_ID = re.compile(rb"version: *0\s+topic_id: *([A-Za-z0-9_=-]+)\s*")


def format_topic_id(topic_id: bytes) -> bytes:
    return f"version: 0\ntopic_id: {uuid_to_text(topic_id)}".encode()


def read_topic_id(partition_path: str) -> bytes | None:
    with (
        suppress(FileNotFoundError, ValueError),
        open(f"{partition_path}/{METADATA_FILE}", "rb", buffering=0) as file,
    ):
        if match := _TOPIC_ID.fullmatch(file.read()):
            return uuid_from_text(match[1].decode())
    return None
