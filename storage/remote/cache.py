"""The pieces of tiered segments that were read last, or are on their way. Thread-safe."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from time import monotonic

from storage.remote.errors import BucketError
from storage.remote.pieces import Piece

THREADS = 8
RETRY_SECONDS = 1.0  # how long a failure is the answer

Key = tuple[bytes, int]


class PieceCache:
    def __init__(self, read: Callable[[Piece], bytes], max_bytes: int) -> None:
        self._read, self._max_bytes = read, max_bytes
        self._threads = ThreadPoolExecutor(THREADS, "tiered read")
        self._lock = Lock()
        self._reads: dict[Key, Future[bytes]] = {}
        self._arrived: OrderedDict[Key, int] = OrderedDict()  # sizes, least recently used first
        self._failed_at: dict[Key, float] = {}
        self._ahead: dict[Key, int] = {}  # the sizes of those that nobody has asked for yet
        self._size = self._ahead_size = 0

    def get(self, piece: Piece) -> Future[bytes]:
        """Never waits. The result may be a BucketError."""
        key = piece.pack, piece.position
        with self._lock:
            self._ahead_size -= self._ahead.pop(key, 0)
            if key in self._arrived:
                self._arrived.move_to_end(key)
            for failed, at in list(self._failed_at.items()):
                if monotonic() - at > RETRY_SECONDS:
                    del self._failed_at[failed], self._reads[failed]
            return self._reads.get(key) or self._start(key, piece)

    def read_ahead(self, pieces: Iterable[Piece]) -> None:
        """With a third of the room at most, so that they are not dropped before their turn."""
        with self._lock:
            for piece in pieces:
                if self._ahead_size + piece.size > self._max_bytes // 3:
                    return
                if (key := (piece.pack, piece.position)) not in self._reads:
                    self._ahead[key] = piece.size
                    self._ahead_size += piece.size
                    self._start(key, piece)

    def _start(self, key: Key, piece: Piece) -> Future[bytes]:
        future = self._reads[key] = Future()
        future.set_running_or_notify_cancel()  # so that no reader can cancel it for the others
        self._threads.submit(self._load, key, piece, future)
        return future

    def _load(self, key: Key, piece: Piece, future: Future[bytes]) -> None:
        try:
            data = self._read(piece)
        except BucketError as error:
            with self._lock:
                self._ahead_size -= self._ahead.pop(key, 0)
                self._failed_at[key] = monotonic()
            future.set_exception(error)
            return
        with self._lock:
            self._size += piece.size
            while self._arrived and self._size > self._max_bytes:
                oldest, size = self._arrived.popitem(last=False)
                self._size -= size
                self._ahead_size -= self._ahead.pop(oldest, 0)
                del self._reads[oldest]
            self._arrived[key] = piece.size
        future.set_result(data)
