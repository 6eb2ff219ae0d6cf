"""Builds the text of one function, and compiles it so that tracebacks can show its lines."""

import linecache
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from protocol import errors
from protocol.codec import primitives


class Source:
    """The generated code sees the names in `primitives` and `errors`, and what it is given."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._lines: list[str] = []
        self._depth = 0
        self._serial = count(1)
        self._globals: dict[str, Any] = {**vars(errors), **vars(primitives), "struct": struct}

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text + "\n")

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(opening + ":")
        self._depth += 1
        length = len(self._lines)
        yield
        if len(self._lines) == length:
            self.line("pass")
        self._depth -= 1

    def name(self, stem: str) -> str:
        """A name that nothing else in the function has."""
        return f"{stem}_{next(self._serial)}"

    def constant(self, stem: str, value: object) -> str:
        """An expression for `value`."""
        if value is None or type(value) in (bool, int, str, bytes):
            return repr(value)
        name = self.name(stem)
        self._globals[name] = value
        return name

    def compile(self, function: str) -> Callable[..., Any]:
        filename = f"<{function} {self._title}>"
        text = "".join(self._lines)
        exec(compile(text, filename, "exec"), self._globals)
        # With no modification time, linecache.checkcache() leaves the entry alone.
        linecache.cache[filename] = (len(text), None, self._lines, filename)
        compiled: Callable[..., Any] = self._globals[function]
        return compiled
