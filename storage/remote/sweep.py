"""Removes a broker's old points, and then the packs that no point of any history needs.

A broker removes no point of another history, so those that share packs cannot damage each other.
"""

import math
import re
from collections import Counter, deque
from collections.abc import Container, Iterable, Mapping
from functools import partial

from storage.remote.bucket import Bucket, read_ahead
from storage.remote.errors import DamagedObject, SharedHistory
from storage.remote.pieces import PackId, SegmentCopy, pack_name, writer_of
from storage.remote.points import Point, PointName, list_points, read_point

_PACK = re.compile(r".*/([0-9a-f]{40})")


class Sweep:
    """One thread at a time may use it. It can run while points are being written."""

    def __init__(self, bucket: Bucket, cluster_id: str, folder: str) -> None:
        self._bucket, self._cluster_id, self._folder = bucket, cluster_id, folder
        self.histories: set[str] = set()  # that `remove_packs` met
        self._own: dict[str, int] = {}  # when each chain began that this process has written
        self._written: deque[tuple[PointName, set[bytes]]] = deque()
        self._read: dict[str, int] = {}  # how many points of each chain
        # By folder: when each pack was last named by a point.
        self._named: dict[str, dict[bytes, int]] = {}

    def expect(self, name: PointName) -> None:
        """On any thread, before that point is written."""
        self._own = {name.chain: name.time_ms} | self._own

    def note(self, name: PointName, point: Point) -> None:
        """On any thread. It spares reading that point."""
        self._written.append((name, point.packs()))

    def remove_points(self, before_ms: int) -> list[PointName]:
        """Keeps all that a restore to that time or later needs, and returns it."""
        names = list_points(self._bucket, self._folder)
        since_ms = min(self._own.values(), default=math.inf)
        if any(each.time_ms >= since_ms and each.chain not in self._own for each in names):
            raise SharedHistory(f"another broker writes to {self._folder}, so this one leaves it")
        starts = (each.time_ms for each in names if not each.number and each.time_ms <= before_ms)
        start_ms = max(starts, default=0)
        kept = {each.chain for each in names if each.time_ms >= start_ms}
        self._delete([each for each in names if each.chain not in kept])
        return [each for each in names if each.chain in kept]

    def remove_brokers(self, node_ids: Container[int], before_ms: int) -> None:
        """Removes the points of this history's brokers that have left, and are not among these."""
        history = self._folder.rpartition("/")[0]
        for node in self._bucket.folders(history):
            if node.isdecimal() and int(node) not in node_ids:
                names = list_points(self._bucket, f"{history}/{node}")
                if names and names[-1].time_ms < before_ms:
                    self._delete(names)

    def remove_packs(self) -> dict[bytes, int]:
        """Returns the sizes of those that are left. Removes none if a point cannot be read."""
        sizes = list_packs(self._bucket, self._cluster_id)  # first, so no point of theirs is missed
        names, needed = self._read_points()
        self.histories = {each.history for each in names}
        newest = {writer_of(each.folder): each.time_ms for each in names}
        unneeded = []
        for pack in sizes.keys() - needed:
            time_ms, writer, *_ = PackId.of(pack)
            if time_ms <= newest.get(writer, time_ms):  # or else its point may be on its way
                unneeded.append(pack)
        self._bucket.delete([pack_name(self._cluster_id, pack) for pack in unneeded])
        for pack in unneeded:
            del sizes[pack]
        return sizes

    def _delete(self, points: list[PointName]) -> None:
        """A chain's first point goes last: it names packs that the others rely on."""
        self._bucket.delete([str(each) for each in points if each.number])
        self._bucket.delete([str(each) for each in points if not each.number])

    def _read_points(self) -> tuple[list[PointName], set[bytes]]:
        """Those of all brokers, and the packs that they need."""
        list_all = partial(list_points, self._bucket, f"{self._cluster_id}/points")
        names = list_all()
        while True:
            try:
                return names, self._needed_by(names)
            except DamagedObject:  # unless another broker has just removed its old points
                earlier, names = names, list_all()
                if set(earlier) <= set(names):
                    raise

    def _needed_by(self, names: list[PointName]) -> set[bytes]:
        def read(name: PointName) -> tuple[PointName, set[bytes]]:
            return name, read_point(self._bucket, name).packs()

        while self._written:
            self._take(*self._written.popleft())
        unread = [each for each in names if each.number >= self._read.get(each.chain, 0)]
        for name, packs in read_ahead(read, unread):
            self._take(name, packs)
        oldest = {each.folder: each.time_ms for each in reversed(names)}
        # Points that were noted after the listing count too.
        oldest.setdefault(self._folder, 0)
        self._named = {
            folder: {pack: at for pack, at in self._named.get(folder, {}).items() if at >= since}
            for folder, since in oldest.items()
        }
        self._read = {each.chain: self._read[each.chain] for each in names}
        return set[bytes]().union(*self._named.values())

    def _take(self, name: PointName, packs: set[bytes]) -> None:
        named = self._named.setdefault(name.folder, {})
        for pack in packs:
            named[pack] = max(named.get(pack, 0), name.time_ms)
        if self._read.setdefault(name.chain, 0) == name.number:
            self._read[name.chain] += 1


def list_packs(bucket: Bucket, cluster_id: str) -> dict[bytes, int]:
    found = bucket.sizes(f"{cluster_id}/packs").items()
    return {bytes.fromhex(m[1]): size for name, size in found if (m := _PACK.fullmatch(name))}


def bytes_in_use(copies: Iterable[SegmentCopy]) -> Mapping[bytes, int]:
    """By pack."""
    used = Counter[bytes]()
    for copy in copies:
        for piece in copy.pieces():
            used[piece.pack] += piece.size
    return used
