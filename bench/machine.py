"""What this machine can move with no broker at all, over one loopback connection."""

import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.measure import MB, expect, touch_memory
from tests.support.processes import LOOPBACK

CHUNK_BYTES = 256 << 10
CHUNKS = 1_800


def limits(directory: Path, scale: float) -> dict[str, float]:
    """MB/s in each direction."""
    chunks, path = max(1, round(CHUNKS * scale)), directory / "limit"
    touch_memory(scale)
    with path.open("w+b", buffering=0) as file:

        def send_chunks(connection: socket.socket) -> None:
            chunk = bytes(CHUNK_BYTES)
            for _ in range(chunks):
                connection.sendall(chunk)

        size = chunks * CHUNK_BYTES
        writing = _transfer(send_chunks, file.write, size)
        file.seek(0)
        reading = _transfer(lambda connection: connection.sendfile(file), len, size)
    path.unlink()
    return {"socket to file": writing, "file to socket": reading}


def _transfer(
    send: Callable[[socket.socket], object], keep: Callable[[memoryview], int], size: int
) -> float:
    """Both ends spend their time in system calls, so two threads use two cores."""

    def connect_and_send(address: tuple[str, int]) -> None:
        with socket.create_connection(address) as connection:
            send(connection)

    buffer, kept = memoryview(bytearray(CHUNK_BYTES)), 0
    with socket.create_server((LOOPBACK, 0)) as server, ThreadPoolExecutor(1) as threads:
        threads.submit(connect_and_send, server.getsockname())
        with server.accept()[0] as connection:
            started = time.perf_counter()
            while received := connection.recv_into(buffer):
                kept += keep(buffer[:received])
            seconds = time.perf_counter() - started
    expect(kept, size, "bytes")
    return size / MB / seconds
