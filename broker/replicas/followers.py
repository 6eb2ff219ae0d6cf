"""What a partition's leader knows of its other replicas."""

from msgspec import Struct

from broker.metadata.topics import PartitionState


class Progress(Struct):
    incarnation: int = -1  # of the broker process that last fetched
    start_offset: int = -1
    end_offset: int = -1
    # An offset that the leader had reached and the follower has not, and when that was noticed.
    owed: tuple[int, float] | None = None


class Followers:
    """Lives for one leader epoch. It does no I/O and reads no clock."""

    def __init__(self, state: PartitionState, epoch_start: int) -> None:
        self.epoch_start = epoch_start
        self.progress: dict[int, Progress] = {}
        self._joining: set[int] = set()
        self._state = state
        self.adopt(state)

    def adopt(self, state: PartitionState) -> None:
        if state.version != self._state.version:
            self._joining.clear()  # a change that was based on the old version can no longer land
        for gone in set(self._state.in_sync) - set(state.in_sync):
            self.progress.pop(gone, None)  # it may have lost what it once had
        self._state = state
        others = (replica for replica in state.replicas if replica != state.leader)
        self.progress = {replica: self.progress.get(replica) or Progress() for replica in others}

    def fetched(self, replica: int, incarnation: int, start_offset: int, end_offset: int) -> None:
        progress = self.progress[replica]
        progress.incarnation = incarnation
        progress.start_offset, progress.end_offset = start_offset, end_offset
        if progress.owed and end_offset >= progress.owed[0]:
            progress.owed = None

    def replicated(self, offset: int, min_in_sync: int) -> int:
        """How far, up to `offset`, every replica that could become the leader has come."""
        state = self._state
        if len(state.in_sync) < min_in_sync or state.eligible or state.suspect:
            return -1
        for replica, progress in self.progress.items():
            if progress.end_offset < offset and (
                replica in state.in_sync or replica in self._joining
            ):
                offset = progress.end_offset
        return offset

    def may_join(self, replica: int, high_watermark: int) -> bool:
        caught_up = self.progress[replica].end_offset >= max(high_watermark, self.epoch_start)
        return caught_up and replica not in self._state.in_sync

    def propose(self, replicas: set[int]) -> None:
        """From now until the state's version changes, writes wait for these replicas too."""
        self._joining |= replicas

    @property
    def has_proposal(self) -> bool:
        return bool(self._joining)

    def lagging(self, end_offset: int, now: float, patience: float) -> set[int]:
        """Those who have been behind for too long. Call it several times within `patience`."""
        late = set()
        for replica, progress in self.progress.items():
            if progress.owed is None:
                if progress.end_offset < end_offset:
                    progress.owed = end_offset, now
            elif now - progress.owed[1] > patience:
                late.add(replica)
        return late
