"""How a record's key or value names its schema: a zero byte, and the id in four more."""

PREFIX_BYTES = 5


def schema_id_of(data: bytes) -> int | None:
    is_framed = len(data) >= PREFIX_BYTES and data[0] == 0
    return int.from_bytes(data[1:PREFIX_BYTES]) if is_framed else None


def framed(schema_id: int, payload: bytes) -> bytes:
    return schema_id.to_bytes(PREFIX_BYTES) + payload
