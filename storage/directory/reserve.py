"""The file that keeps some of a data directory's disk for when it is full."""

import os
from contextlib import suppress
from pathlib import Path

RESERVE_FILE = ".reserve"


def release_reserve(directory: Path) -> None:
    """Only half of what is left, because whoever filled the disk may take that room as well."""
    with suppress(OSError):
        reserve = directory / RESERVE_FILE
        os.truncate(reserve, reserve.stat().st_size // 2)
