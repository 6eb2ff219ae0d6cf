"""The pieces of tiered segments that were read last, or are on their way. Thread-safe."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate
from threading import Lock
from time import monotonic

from storage.remote.errors import BucketError
from storage.remote.pieces import RUN_BYTES, Piece, runs_of

THREADS = 8
RETRY_SECONDS = 1.0  # how long a failure is the answer
ENTRY_BYTES = 2048  # what it takes to keep a piece, however small

Key = tuple[bytes, int]


class PieceCache:
    def __init__(self, read: Callable[[list[Piece]], list[memoryview]], max_bytes: int) -> None:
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
        key = _key(piece)
        with self._lock:
            self._ahead_size -= self._ahead.pop(key, 0)
            if key in self._arrived:
                self._arrived.move_to_end(key)
            for failed, at in list(self._failed_at.items()):
                if monotonic() - at > RETRY_SECONDS:
                    del self._failed_at[failed], self._reads[failed]
            return self._reads.get(key) or self._start([piece])[0]

    def read_ahead(self, pieces: Iterable[Piece]) -> None:
        """With a third of the room at most, so that they are not dropped before their turn."""
        with self._lock:
            absent, waiting_size = [], 0
            for piece in pieces:
                if _key(piece) not in self._reads:
                    absent.append(piece)
                elif not absent:
                    waiting_size += piece.size
            if waiting_size >= RUN_BYTES:  # so that the next request is a large one
                return
            sizes = accumulate(map(_cost, absent))
            room = self._max_bytes // 3 - self._ahead_size
            wanted = [piece for piece, size in zip(absent, sizes, strict=True) if size <= room]
            for piece in wanted:
                self._ahead[_key(piece)] = _cost(piece)
                self._ahead_size += _cost(piece)
            for run in runs_of(wanted):
                self._start(run)

    def _start(self, run: list[Piece]) -> list[Future[bytes]]:
        futures = [Future[bytes]() for _ in run]
        for piece, future in zip(run, futures, strict=True):
            future.set_running_or_notify_cancel()  # so that no reader can cancel it for the others
            self._reads[_key(piece)] = future
        self._threads.submit(self._load, run, futures)
        return futures

    def _load(self, run: list[Piece], futures: list[Future[bytes]]) -> None:
        try:
            parts = list(map(bytes, self._read(run)))
        except Exception as error:  # nobody may be left waiting
            with self._lock:
                for key in map(_key, run):
                    self._ahead_size -= self._ahead.pop(key, 0)
                    self._failed_at[key] = monotonic()
            for future in futures:
                future.set_exception(
                    error if isinstance(error, BucketError) else BucketError(repr(error))
                )
            return
        with self._lock:
            self._size += sum(map(_cost, run))
            while self._arrived and self._size > self._max_bytes:
                oldest, size = self._arrived.popitem(last=False)
                self._size -= size
                self._ahead_size -= self._ahead.pop(oldest, 0)
                del self._reads[oldest]
            self._arrived.update((_key(piece), _cost(piece)) for piece in run)
        for future, part in zip(futures, parts, strict=True):
            future.set_result(part)


def _cost(piece: Piece) -> int:
    return piece.size + ENTRY_BYTES


def _key(piece: Piece) -> Key:
    return piece.pack, piece.position
