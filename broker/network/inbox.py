"""The bytes that a connection has received and not yet handled."""

import mmap

# Above this, a buffer is mapped, so that a frame costs memory only as its bytes arrive.
_MAPPED_ABOVE = 2 << 20


class Inbox:
    """Reads land in a buffer that all connections share, and are handled there.

    Only what is left over is copied out, so an idle connection holds no buffer.
    """

    __slots__ = ("_shared", "buffer", "end", "start")

    def __init__(self, shared: memoryview) -> None:
        self._shared = shared
        self.buffer = shared
        self.start = 0
        self.end = 0

    @property
    def held(self) -> int:
        return 0 if self.buffer is self._shared else len(self.buffer)

    def has_room_for(self, size: int) -> bool:
        return self.held - self.start >= size

    def clear(self) -> None:
        self.buffer = self._shared
        self.start = self.end = 0

    def keep(self, size: int = 0) -> None:
        """Move the unhandled bytes somewhere safe, with room for `size` bytes in all."""
        unhandled = self.end - self.start
        size = max(size, unhandled)
        if self.has_room_for(size):
            return
        own = memoryview(mmap.mmap(-1, size) if size > _MAPPED_ABOVE else bytearray(size))
        own[:unhandled] = self.buffer[self.start : self.end]
        self.buffer, self.start, self.end = own, 0, unhandled
