"""The offset at which each leader epoch began: `leader-epoch-checkpoint`."""

from bisect import bisect_right
from typing import NamedTuple

from storage.log.checkpoint_format import format_checkpoint, parse_checkpoint

EPOCHS_FILE = "leader-epoch-checkpoint"
NO_EPOCH = -1


class EpochStart(NamedTuple):
    epoch: int
    offset: int


class LeaderEpochs:
    __slots__ = ("entries", "latest")

    def __init__(self, entries: tuple[EpochStart, ...] = ()) -> None:
        self._set(entries)

    def _set(self, entries: tuple[EpochStart, ...]) -> None:
        self.entries = entries
        self.latest = entries[-1].epoch if entries else NO_EPOCH

    def assign(self, epoch: int, offset: int) -> None:
        """Notes that `epoch` begins at `offset`, in place of any entry that contradicts it."""
        if epoch >= 0 and epoch != self.latest:
            kept = (old for old in self.entries if old.epoch < epoch and old.offset < offset)
            self._set((*kept, EpochStart(epoch, offset)))

    def epoch_at(self, offset: int) -> int:
        slot = bisect_right(self.entries, offset, key=lambda entry: entry.offset)
        return self.entries[slot - 1].epoch if slot else NO_EPOCH

    def end_of(self, epoch: int, log_end_offset: int) -> tuple[int, int]:
        """OffsetForLeaderEpoch's answer: the newest epoch up to `epoch`, and where it ended."""
        if epoch == NO_EPOCH or epoch > self.latest or not self.entries:
            return NO_EPOCH, -1
        if epoch == self.latest:
            return epoch, log_end_offset
        slot = bisect_right(self.entries, epoch, key=lambda entry: entry.epoch)
        return self.entries[slot - 1].epoch if slot else epoch, self.entries[slot].offset

    def drop_before(self, offset: int) -> None:
        slot = bisect_right(self.entries, offset, key=lambda entry: entry.offset)
        if slot:
            self._set((EpochStart(self.entries[slot - 1].epoch, offset), *self.entries[slot:]))

    def drop_from(self, offset: int) -> None:
        self._set(tuple(entry for entry in self.entries if entry.offset < offset))


def format_epochs(entries: tuple[EpochStart, ...]) -> bytes:
    return format_checkpoint(entries)


def parse_epochs(content: bytes) -> LeaderEpochs:
    """Raises ValueError if the file is malformed."""
    epochs = LeaderEpochs()
    for epoch, offset in parse_checkpoint(content):
        epochs.assign(int(epoch), int(offset))
    return epochs
