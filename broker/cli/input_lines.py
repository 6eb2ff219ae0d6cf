"""Standard input as lines of bytes, however the file was saved."""

import asyncio
import codecs
import json
import re
import signal
import sys
from collections.abc import AsyncIterator
from io import BufferedReader
from typing import cast

from broker.cli.output import Failure

CHUNK_BYTES = 512 << 10
MAX_LINE_BYTES = 64 << 20


async def input_lines() -> AsyncIterator[list[bytes]]:
    """As many at a time as have arrived. A line ends at LF, CR or both.

    UTF-16 and UTF-32 become UTF-8. Any other bytes stay as they are.
    """
    chunk = await _read()
    encoding = json.detect_encoding(chunk)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "strict"
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    rest, after_cr = b"", False
    while True:
        try:
            data = decoder.decode(chunk, final=not chunk).encode(errors="surrogateescape")
        except UnicodeError:
            problem = f"The input begins as {encoding.upper()}, but does not go on so."
            raise Failure(f"{problem} Save it as UTF-8.") from None
        ended, after_cr = after_cr, data.endswith(b"\r")
        *lines, last = re.split(rb"\r\n?|\n", data.removeprefix(b"\n") if ended else data)
        if lines:
            yield [rest + lines[0], *lines[1:]]
        rest = last if lines else rest + last
        if not chunk:
            yield [rest]
            return
        if len(rest) > MAX_LINE_BYTES:
            raise Failure(f"A line is longer than {MAX_LINE_BYTES >> 20} MiB. Is this text?")
        chunk = await _read()


async def _read() -> bytes:
    # A thread that waits for input cannot be stopped, and nothing is unacknowledged meanwhile.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return await asyncio.to_thread(cast(BufferedReader, sys.stdin.buffer).read1, CHUNK_BYTES)
    finally:
        signal.signal(signal.SIGINT, handler)
