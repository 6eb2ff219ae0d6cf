"""A place in each partition of a topic, as a text that fits in a URL."""

import base64

import msgspec

from broker.metadata.topics import Topic
from protocol.errors import ErrorCode, KafkaError

Offsets = dict[int, int]  # by partition: the place just before the record with that offset


def encode(topic: Topic, offsets: Offsets) -> str:
    listed = [offsets.get(index) for index in range(max(offsets, default=-1) + 1)]
    return base64.urlsafe_b64encode(msgspec.msgpack.encode((topic.id, listed))).decode().rstrip("=")


def decode(topic: Topic, text: str) -> Offsets:
    try:
        packed = base64.urlsafe_b64decode(text + "==")
        topic_id, listed = msgspec.msgpack.decode(packed, type=tuple[bytes, list[int | None]])
    except (ValueError, msgspec.DecodeError):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "That is not a cursor.") from None
    if topic_id != topic.id:
        message = f"The cursor is of another topic, or {topic.name} has been created again."
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID, message)
    return {index: offset for index, offset in enumerate(listed) if offset is not None}
