"""What a verification has found."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from broker.cli.stored_files import Damage


class Finding(Struct):
    file: str
    problem: str


class Verification(Struct):
    partitions: int = 0
    segments: int = 0
    records: int = 0
    size: int = 0
    damage: list[Finding] = []
    notes: list[Finding] = []  # what a crash or a running broker leaves, and a start puts right

    def add(self, path: Path, problem: str, *, is_damage: bool = True) -> None:
        (self.damage if is_damage else self.notes).append(Finding(str(path), problem))

    @contextmanager
    def reading(self, path: Path, *, optional: bool = False) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            if not optional:
                self.add(path, "it is missing", is_damage=False)
        except (Damage, ValueError) as error:
            self.add(path, str(error))


def read_if_there(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
