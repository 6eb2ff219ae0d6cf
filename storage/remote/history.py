"""One broker's series of points. Its methods block, and one thread at a time calls them."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

from storage.fs.folder import File
from storage.remote.bucket import Bucket
from storage.remote.copier import Copier, Source, before_packs
from storage.remote.errors import DamagedObject
from storage.remote.pieces import SegmentCopy, pack_pattern, writer_of
from storage.remote.points import (
    LogCopy,
    PointName,
    State,
    list_points,
    points_folder,
    read_state,
    write_point,
)
from storage.remote.sweep import Sweep, list_packs

CHAIN_POINTS = 360  # bounds what a restore or a start reads


class History:
    def __init__(self, bucket: Bucket, cluster_id: str, name: str, node_id: int) -> None:
        self.bucket, self.cluster_id, self.name, self.node_id = bucket, cluster_id, name, node_id
        self.folder = points_folder(cluster_id, name, node_id)
        self.copier = Copier(bucket, cluster_id, writer_of(self.folder))
        self.sweep = Sweep(bucket, cluster_id, self.folder)
        self.state = State()  # at the last point
        self.last_ms = 0  # the time of the last point that may have been written
        self.last: PointName | None = None  # None if the next one has to begin a chain
        self.chain_ms = 0  # when this chain began
        self.confirmed: WeakKeyDictionary[File, SegmentCopy] = WeakKeyDictionary()  # by a point
        self.stale: set[bytes] = set()  # the logs whose copies the last point took over unseen
        self._peers: dict[int, tuple[PointName, State]] = {}

    def open(self, parent: str | None) -> None:
        """Learns what the bucket has already: from the `parent` history, if this one is new."""
        self.bucket.create()
        self.bucket.remove_unfinished(pack_pattern(self.cluster_id, writer_of(self.folder)))
        self.bucket.remove_unfinished(f"{self.folder}/*")
        names = own = list_points(self.bucket, self.folder)
        if parent and not own:
            names = list_points(self.bucket, points_folder(self.cluster_id, parent, self.node_id))
        if names:
            with suppress(DamagedObject):  # then everything is sent again
                self.state = read_state(self.bucket, names[-1], names)
            packs = {piece.pack for copy in self.state.copies() for piece in copy.pieces()}
            self.forget(packs.difference(list_packs(self.bucket, self.cluster_id)))
        self.last_ms = own[-1].time_ms if own else 0
        if not own:  # a sweep takes the packs of a writer that has no point
            first = PointName(0, os.urandom(4).hex(), 0, False, self.folder)
            write_point(self.bucket, first, State(logs=self.state.logs).since(State()))

    def peer(self, node_id: int) -> Mapping[bytes, LogCopy]:
        """The logs in another broker's newest point. Any thread may ask."""
        known, folder = self._peers.get(node_id), points_folder(self.cluster_id, self.name, node_id)
        if names := list_points(self.bucket, folder, known[0] if known else None):
            try:
                known = names[-1], read_state(self.bucket, names[-1], names, known)
            except DamagedObject:
                self._peers.pop(node_id, None)
                return {}
            self._peers[node_id] = known
        return known[1].logs if known else {}

    def save(
        self,
        time_ms: int,
        rows: Mapping[str, bytes],
        sources: Sequence[Source],
        node_ids: tuple[int, ...],
        *,
        absent: Iterable[bytes] = (),
        peer_ids: Iterable[int] = (),
        leaving: Collection[bytes] = (),
        new_chain: bool = False,
    ) -> None:
        """Adds a point, which is whole if it has `node_ids`. `absent` logs keep their copies."""
        peers = [self.peer(node_id) for node_id in peer_ids]
        had = self.state.logs
        logs = {id_: LogCopy(None, had[id_].segments) for id_ in absent if id_ in had}
        logs |= self.copier.copy(time_ms, sources, had, peers, leaving)
        state, last = State(rows, logs, node_ids), self.last
        if last and not new_chain and last.number + 1 < CHAIN_POINTS:
            point = state.since(self.state)
            name = PointName(time_ms, last.chain, last.number + 1, bool(node_ids), self.folder)
        else:
            point = state.since(State())
            name = PointName(time_ms, os.urandom(4).hex(), 0, bool(node_ids), self.folder)
        if node_ids or point.logs or not name.number:
            self.last, self.last_ms = None, time_ms  # a write that fails may still arrive
            self.sweep.expect(name)
            write_point(self.bucket, name, point)
            self.sweep.note(name, point)
            self.last, self.state = name, state
            self.chain_ms = self.chain_ms if name.number else time_ms
        self.stale = logs.keys() - {source.id for source in sources}
        for source in sources:
            for file, _ in source.segments:
                self.confirmed[file] = self.copier.copies[file]

    def forget(self, packs: Collection[bytes]) -> None:
        """For packs that are gone from the bucket."""
        if packs:
            self.copier.forget(packs)
            self.confirmed = WeakKeyDictionary()
            logs = {
                id_: LogCopy(None, {b: before_packs(c, packs) for b, c in log.segments.items()})
                for id_, log in self.state.logs.items()
            }
            self.state, self.last, self._peers = State(logs=logs), None, {}
