"""The first look at a request's frame. `_frames.pxi` is this in C."""

_SIZE_BYTES = 4
_ID_START, _ID_END = 4, 8  # the correlation id's place in a request's header


def frame_size(frames: memoryview, position: int) -> int:
    """The size that the frame at `position` announces, which may be negative."""
    if not 0 <= position <= len(frames) - _SIZE_BYTES:
        raise IndexError(position)
    return int.from_bytes(frames[position : position + _SIZE_BYTES], signed=True)


def id_if_repeated(frame: memoryview, header: bytes) -> bytes | None:
    """The correlation id of a frame that begins with `header`, whatever id that has."""
    if (
        _ID_END <= len(header) <= len(frame)
        and frame[:_ID_START] == header[:_ID_START]
        and frame[_ID_END : len(header)] == header[_ID_END:]
    ):
        return bytes(frame[_ID_START:_ID_END])
    return None
