"""A partition's `lost-offsets`: what damage has taken, until it is copied again or accepted."""

from collections.abc import Iterable

from msgspec import Struct

from storage.fs.folder import File, Folder
from storage.log.checksummed import format_checksummed, parse_checksummed

LOSSES_FILE = "lost-offsets"


class Loss(Struct, frozen=True, omit_defaults=True):
    first_offset: int
    end_offset: int
    cause: str
    # Producers whose transaction was aborted, because its outcome was lost here.
    aborted: tuple[int, ...] = ()
    # Transactions that stay open until their coordinator is asked: producer id and first offset.
    undecided: tuple[tuple[int, int], ...] = ()
    examined: bool = False  # for such transactions
    final: bool = False  # the replica has led since, so no other can give the records back

    def __str__(self) -> str:
        first, last = self.first_offset, self.end_offset - 1
        lost = f"offset {first} is" if first == last else f"offsets {first} to {last} are"
        text = f"{lost} lost: {self.cause}" if first <= last else self.cause
        if self.aborted:
            producers = ", ".join(map(str, self.aborted))
            text += f"; a transaction of producer {producers} lost its outcome, and was aborted"
        return text


def parse_losses(content: bytes | None) -> tuple[Loss, ...]:
    try:
        return () if content is None else parse_checksummed(content, tuple[Loss, ...])
    except ValueError:
        cause = f"records were lost, and {LOSSES_FILE}, which said which, is damaged"
        return (Loss(0, 0, cause, examined=True),)


def save_losses(folder: Folder, losses: Iterable[Loss]) -> None:
    """Blocks."""
    if listed := list(losses):
        folder.replace(LOSSES_FILE, format_checksummed(listed))
    else:
        File(folder, LOSSES_FILE).unlink()
    folder.sync()
