"""How an import fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class ImportRefused(Exception):
    """The message is one line."""


@contextmanager
def trying_to(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ImportRefused(f"Cannot {verb} {error.filename or path}: {error.strerror}") from None
