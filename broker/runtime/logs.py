"""The daemon's log, on standard error: lines for people on a terminal, JSON anywhere else."""

import importlib
import json
import logging
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

# structlog imports rich if it can, for tracebacks that we do not use. That is a fifth of a start.
if "rich" not in sys.modules:
    sys.modules["rich"] = None  # type: ignore[assignment]
    importlib.import_module("structlog")
    del sys.modules["rich"]

import structlog

Event = MutableMapping[str, Any]

_COLOURS = {"debug": 2, "info": 32, "warning": 33, "error": 31, "critical": 31}


class _Writer(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        with suppress(OSError):  # the log may be on the disk that is full, or its reader gone
            super().msg(message)

    debug = info = warning = error = critical = msg


def configure(level: str = "info") -> None:
    terminal = sys.stderr.isatty()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
            structlog.processors.format_exc_info,
            _for_people if terminal else _as_json,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(getattr(logging, level.upper())),
        logger_factory=lambda *_: _Writer(sys.stderr),
    )


def printable(text: str) -> str:
    """Keeps users' text from starting a line or steering the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _as_json(_logger: object, _method: str, event: Event) -> str:
    first = {name: event.pop(name) for name in ("timestamp", "level", "event")}
    return json.dumps({**first, **event}, default=str)


def _for_people(_logger: object, _method: str, event: Event) -> str:
    time, level, title = event.pop("timestamp"), event.pop("level"), event.pop("event")
    traceback = event.pop("exception", "").splitlines()
    facts = " ".join(f"{name}={_plain(value)}" for name, value in event.items())
    line = f"{time} \x1b[{_COLOURS[level]}m{level:<7}\x1b[0m {printable(f'{title}  {facts}')}"
    return "\n    ".join([line.rstrip(), *map(printable, traceback)])


def _plain(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return json.dumps(text, ensure_ascii=False) if not text or " " in text or '"' in text else text
