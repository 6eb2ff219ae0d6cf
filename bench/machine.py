"""What this machine can do with no broker at all, over loopback."""

import socket
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from bench.deliveries import DELIVERIES, time_deliveries
from bench.measure import BYTE_RATE, MB, Figures, Metric, expect, touch_memory
from bench.replay import Channel, without_polling
from broker.network.sockets import stop_pacing
from harness.processes import LOOPBACK
from harness.waiting import DEADLINE

CHUNK_BYTES = 256 << 10
CHUNKS = 1_800
MESSAGE = (200).to_bytes(4) + bytes(200)


def limits(directory: Path, scale: float) -> dict[tuple[str, Metric], float]:
    rates, delays = _rates(directory, scale), _delays(scale)
    return {(direction, BYTE_RATE): rate for direction, rate in rates.items()} | {
        ("socket to waiting socket", metric): delay for metric, delay in delays.items()
    }


def _delays(scale: float) -> Figures:
    """The latency workload, through a process that only passes each message on."""
    count = max(2, round(DELIVERIES * scale))
    with socket.create_server((LOOPBACK, 0)) as server, ProcessPoolExecutor(1) as relay:
        server.settimeout(DEADLINE)
        relaying = relay.submit(_pass_on, server.getsockname(), count)
        with server.accept()[0] as writing, server.accept()[0] as reading:
            producer, consumer = (
                Channel(_undelayed(each), [MESSAGE] * count) for each in (writing, reading)
            )
            figures = time_deliveries(producer, consumer, count, lambda _: None)
        relaying.result()
    return figures


def _pass_on(address: tuple[str, int], count: int) -> None:
    with (
        _undelayed(socket.create_connection(address)) as producer,
        _undelayed(socket.create_connection(address)) as consumer,
    ):
        for _ in range(count):
            consumer.recv(len(MESSAGE), socket.MSG_WAITALL)
            message = producer.recv(len(MESSAGE), socket.MSG_WAITALL)
            consumer.sendall(message)
            producer.sendall(message)


def _undelayed(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return without_polling(connection)


def _rates(directory: Path, scale: float) -> dict[str, float]:
    """MB/s in each direction, on one connection."""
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
            stop_pacing(connection)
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
