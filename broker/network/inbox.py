"""The bytes that a connection has received and not yet handled."""

import mmap

# Above this, a buffer is mapped, so that a frame costs memory only as its bytes arrive.
_MAPPED_ABOVE = 2 << 20
_REJOINED_BELOW = 16 << 10


class Inbox:
    """Reads land in a buffer that all connections share, and are handled there.

    Only what is left over is copied out, so an idle connection holds no buffer.
    """

    __slots__ = ("_rejoining", "_shared", "buffer", "end", "held", "start")

    def __init__(self, shared: memoryview) -> None:
        self._shared = shared
        self._rejoining = False
        self.buffer = shared
        self.start = 0
        self.end = 0
        self.held = 0  # the size of the buffer, if that is its own

    def has_room_for(self, size: int) -> bool:
        return self.held - self.start >= size

    def room(self, most: int | None) -> memoryview:
        """Where the next bytes should go. `most` bounds a read into the shared buffer."""
        unhandled = self.end - self.start
        if not unhandled:
            self._rejoining = False
            return self._shared if most is None else self._shared[:most]
        # A short remainder can move back, so that one read takes all that has arrived since.
        self._rejoining = unhandled < _REJOINED_BELOW and (most is None or unhandled < most)
        return self._shared[unhandled:most] if self._rejoining else self.buffer[self.end :]

    def received(self, size: int) -> None:
        if self._rejoining:
            unhandled = self.end - self.start
            self._shared[:unhandled] = self.buffer[self.start : self.end]
            self.buffer, self.start, self.end, self.held = self._shared, 0, unhandled, 0
        self.end += size

    def clear(self) -> None:
        self.buffer = self._shared
        self.start = self.end = self.held = 0

    def keep(self, size: int = 0) -> None:
        """Move the unhandled bytes somewhere safe, with room for `size` bytes in all."""
        unhandled = self.end - self.start
        size = max(size, unhandled)
        if self.has_room_for(size):
            return
        own = memoryview(mmap.mmap(-1, size) if size > _MAPPED_ABOVE else bytearray(size))
        own[:unhandled] = self.buffer[self.start : self.end]
        self.buffer, self.start, self.end, self.held = own, 0, unhandled, size
