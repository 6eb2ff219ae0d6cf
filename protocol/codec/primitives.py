"""Helpers that generated readers and writers call: varints, tagged fields and errors."""

from protocol.errors import MalformedMessage, UnencodableMessage

# Array elements and tagged fields in one message, all levels together. An element can cost one
# byte on the wire and a hundred in memory, so the size of a frame is no bound on what it becomes.
MAX_ELEMENTS = 1_000_000
# A request's elements are also worked on, and answered, while other clients wait.
MAX_REQUEST_ELEMENTS = 100_000

# Kafka holds strings to an int16 length even where the prefix is a varint.
MAX_STRING_BYTES = 0x7FFF

# The prefix of each length that fits one byte. A compact length is stored plus one; 0 is null.
SHORT_LENGTHS = tuple(bytes([length + 1]) for length in range(127))


def read_varint(buffer: memoryview, position: int) -> tuple[int, int]:
    """An unsigned varint and the position after it. Raises IndexError at the buffer's end."""
    low = buffer[position]
    if low >= 0x80 and (high := buffer[position + 1]) < 0x80:  # the size of most batches
        return low - 0x80 + high * 0x80, position + 2
    value = shift = 0
    while shift < 35:
        byte = buffer[position]
        position += 1
        if byte < 0x80:
            return value | byte << shift, position
        value |= (byte & 0x7F) << shift
        shift += 7
    raise MalformedMessage("a varint is longer than 5 bytes")


def write_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def read_tag_count(buffer: memoryview, position: int, budget: int) -> tuple[int, int]:
    count, position = read_varint(buffer, position)
    # Each has at least a tag and a size.
    if count > budget or 2 * count > len(buffer) - position:
        raise bad_count("a tag section", count, budget)
    return count, position


def skip_tagged_value(buffer: memoryview, position: int) -> int:
    """Steps over the size and the value that follow a tag."""
    size, position = read_varint(buffer, position)
    if size > len(buffer) - position:
        raise bad_length("a tagged field", size)
    return position + size


def skip_tags(buffer: memoryview, position: int, budget: int) -> tuple[int, int]:
    """Steps over a whole tag section. Returns the position and what is left of the budget."""
    count, position = read_tag_count(buffer, position, budget)
    for _ in range(count):
        _tag, position = read_varint(buffer, position)
        position = skip_tagged_value(buffer, position)
    return position, budget - count


def tagged_field(tag: int, pieces: list[bytes]) -> bytes:
    value = b"".join(pieces)
    return write_varint(tag) + write_varint(len(value)) + value


def tag_section(tagged_fields: list[bytes]) -> bytes:
    return write_varint(len(tagged_fields)) + b"".join(tagged_fields)


def bad_length(where: str, length: int) -> MalformedMessage:
    if length == -1:
        return MalformedMessage(f"{where} is null, which this version does not allow")
    if length < 0:
        return MalformedMessage(f"{where} has the negative length {length}")
    return MalformedMessage(f"{where} has the length {length}, which is more than can follow")


def bad_count(where: str, count: int, budget: int) -> MalformedMessage:
    if count > budget:
        return MalformedMessage(
            f"{where} has {count} elements, which takes the message past {MAX_ELEMENTS} in all, "
            f"or a request past {MAX_REQUEST_ELEMENTS}"
        )
    return bad_length(where, count)


def string_too_long(where: str, length: int) -> UnencodableMessage:
    return UnencodableMessage(
        f"{where} is {length} bytes long, and a string holds at most {MAX_STRING_BYTES}"
    )
