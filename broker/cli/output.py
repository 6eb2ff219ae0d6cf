"""How commands speak: tables for people, JSON for scripts, and exit codes.

Nothing here lets a key, a value or a name steer the terminal.
"""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import IntEnum

import click
import msgspec

from broker.runtime.logs import printable

UNKNOWN = "-"
UNLIMITED_WIDTH = 100_000


class Exit(IntEnum):
    REFUSED = 1
    USAGE = 2
    UNREACHABLE = 3
    DENIED = 4
    DAMAGED = 5
    UNFINISHED = 6


class Failure(click.ClickException):
    """Ends the command with one line on standard error."""

    def __init__(self, message: str, code: Exit = Exit.REFUSED) -> None:
        super().__init__(printable(message))
        self.exit_code = int(code)  # type: ignore[misc]


def not_found(noun: str, name: str, names: Iterable[str], next_step: str) -> Failure:
    from difflib import get_close_matches

    by_folded = {each.lower(): each for each in names}
    nearest = get_close_matches(name[:300].lower(), by_folded, 1)
    guess = f"Did you mean {by_folded[nearest[0]]!r}? " if nearest else ""
    return Failure(f"There is no {noun} {name!r}. {guess}{next_step}")


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def say(line: str = "", *, bold: bool = False, err: bool = False) -> None:
    click.secho(printable(line), bold=bold or None, err=err)


def print_json(value: object, *, one_line: bool = False) -> None:
    click.echo(json.dumps(msgspec.to_builtins(value), indent=None if one_line else 2))


def json_lines(values: Iterable[object]) -> str:
    """What `print_json` gives with `one_line`, many times faster."""
    encode, space_out = msgspec.json.encode, msgspec.json.format
    text = b"\n".join([*(space_out(encode(each), indent=0) for each in values), b""]).decode()
    if text.isascii():
        return text
    return re.sub(r"[^\0-\x7f]+", lambda found: json.dumps(found[0])[1:-1], text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" sets its column to the right. A list is a cell's lines.

    On a terminal the last column wraps. In a pipe nothing does.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        justify = "right" if heading.startswith(">") else "left"
        table.add_column(heading.lstrip(">").upper(), justify=justify, overflow="fold")  # type: ignore[arg-type]
    cells = [[_cell(each) for each in row] for row in rows]
    console = Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH)
    widths = [max(map(len, column)) + 2 for column in zip(headings, *cells, strict=True)]
    for column in table.columns[:-1]:
        column.no_wrap = sum(widths[:-1]) < console.width * 2 // 3
    for row in cells:
        table.add_row(*map(Text, row))
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _cell(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(map(_cell, value))
    return UNKNOWN if value is None else printable(str(value))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


def bytes_text(data: bytes | None) -> str:
    return "null" if data is None else printable(data.decode("utf-8", "backslashreplace"))


def time_text(ms: int) -> str:
    try:
        return f"{datetime.fromtimestamp(ms // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{ms % 1000:03}Z"
    except (OverflowError, ValueError, OSError):
        return str(ms)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(items: Iterable[object]) -> str:
    return ",".join(map(str, items))
