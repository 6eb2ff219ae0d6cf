"""The committed offsets of one coordinator partition, and those still inside transactions."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from broker.coordinators.groups.records import OffsetKey, OffsetValue, decode_value
from protocol.topic_partition import TopicPartition


class Commit(Struct, gc=False):
    """It stays encoded until somebody asks, because most are overwritten first."""

    key: bytes
    encoded: bytes
    record_offset: int

    def read(self) -> OffsetValue:
        return decode_value(OffsetValue, self.encoded)


class Offsets:
    def __init__(self) -> None:
        self._committed: dict[str, dict[TopicPartition, Commit]] = {}
        self._by_key: dict[bytes, Commit] = {}
        # By producer id, then by group.
        self._pending: dict[int, dict[str, dict[TopicPartition, Commit]]] = {}

    def committed(self, group_id: str) -> Mapping[TopicPartition, Commit]:
        return self._committed.get(group_id, {})

    def pending(self, group_id: str) -> set[TopicPartition]:
        return {place for groups in self._pending.values() for place in groups.get(group_id, ())}

    def places(self, group_id: str) -> set[TopicPartition]:
        return self.pending(group_id).union(self.committed(group_id))

    def commits_at(self, group_id: str, place: TopicPartition) -> Iterator[Commit]:
        for groups in (self._committed, *self._pending.values()):
            if commit := groups.get(group_id, {}).get(place):
                yield commit

    def __iter__(self) -> Iterator[tuple[str, TopicPartition, Commit]]:
        """Every commit, pending or not, with its group."""
        for groups in (self._committed, *self._pending.values()):
            for group_id, commits in groups.items():
                for place, commit in commits.items():
                    yield group_id, place, commit

    def overwrite(self, key: bytes, encoded: bytes, record_offset: int) -> bool:
        """Replace the commit under a key that is already known, without decoding anything."""
        commit = self._by_key.get(key)
        if commit is None or encoded[:2] != commit.encoded[:2]:  # the version
            return False
        commit.encoded = encoded
        commit.record_offset = record_offset
        return True

    def put(self, key: OffsetKey, commit: Commit, producer_id: int) -> None:
        place = TopicPartition(key.topic, key.partition)
        if producer_id < 0:
            self._settle(key.group_id, place, commit)
        else:
            self._pending.setdefault(producer_id, {}).setdefault(key.group_id, {})[place] = commit

    def remove(self, key: OffsetKey) -> None:
        place = TopicPartition(key.topic, key.partition)
        commits = self._committed.get(key.group_id, {})
        if place in commits:
            del self._by_key[commits.pop(place).key]
            if not commits:
                del self._committed[key.group_id]
        for groups in self._pending.values():
            groups.get(key.group_id, {}).pop(place, None)

    def end_transaction(self, producer_id: int, committed: bool) -> None:
        groups = self._pending.pop(producer_id, {})
        if committed:
            for group_id, commits in groups.items():
                for place, commit in commits.items():
                    self._settle(group_id, place, commit)

    def _settle(self, group_id: str, place: TopicPartition, commit: Commit) -> None:
        """The later record wins, not the later marker: it is the one that compaction keeps."""
        commits = self._committed.setdefault(group_id, {})
        if previous := commits.get(place):
            if previous.record_offset > commit.record_offset:
                return
            del self._by_key[previous.key]
        commits[place] = self._by_key[commit.key] = commit
