"""A connection on a scripted socket, whose reads end exactly where a test says."""

import asyncio
import os
import random
from types import SimpleNamespace

import pytest

from broker.network.connection import Connection
from broker.network.frame_handler import Hangup, Slot
from broker.network.outbox import COLD_BYTES
from broker.network.pool import ConnectionPool, Limits
from broker.runtime.workers import Workers
from harness.waiting import eventually
from harness.wire import frame
from storage.fs import platform
from storage.fs.files import FileRange, OpenFile

LIMIT = 20


class Socket:
    """A transport that fills up once it has taken `room` bytes."""

    def __init__(self, connection):
        self.connection = connection
        self.written, self.room = b"", 1 << 20
        self.reading, self.closed = True, False

    def write(self, data):
        assert not self.closed
        self.written += data
        if self.get_write_buffer_size():
            self.connection.pause_writing()

    def drain(self):
        self.room = 1 << 20
        self.connection.resume_writing()

    def deliver(self, data):
        self.connection.get_buffer(-1)[: len(data)] = data
        self.connection.buffer_updated(len(data))

    def get_write_buffer_size(self):
        return max(len(self.written) - self.room, 0)

    def get_extra_info(self, name):
        return {"socket": SimpleNamespace(fileno=lambda: -1)}.get(name)

    def set_write_buffer_limits(self, *_):
        pass

    def pause_reading(self):
        self.reading = False

    def resume_reading(self):
        self.reading = True

    def is_closing(self):
        return self.closed

    def close(self):
        self.closed = True

    abort = close


class Echo:
    """Answers in capitals: at once, from a task, or from a callback."""

    max_frame_bytes = LIMIT

    def __init__(self):
        self.heard = []
        self.on_request = lambda: None

    def answer(self, request, now):
        self.heard.append(text := bytes(request))
        self.on_request()
        if text == b"rude":
            raise Hangup("it was rude", b"BYE")
        if text == b"slot":
            slot = Slot()
            asyncio.get_running_loop().call_soon(lambda: slot.on_ready(slot, b"SLOT"))
            return slot
        return self._later(text) if text == b"later" else text.upper()

    async def _later(self, text):
        return text.upper()

    def may_overlap(self, request):
        return False

    def end(self):
        pass


@pytest.fixture
async def pool():
    pool = ConnectionPool(Workers())
    pool.limit(Limits(1000, 1000, -1, 1 << 20))
    return pool


def connect(pool):
    echo = Echo()
    socket = Socket(Connection(pool, lambda _: echo))
    socket.connection.connection_made(socket)
    return socket, echo


async def test_where_the_reads_end_changes_nothing(pool):
    rng = random.Random(3)
    for _ in range(200):
        socket, echo = connect(pool)
        requests = rng.choices([b"", b"a", b"later", b"slot", b"slot", b"x" * LIMIT], k=8)
        reads = [b""]
        for data in map(frame, requests):
            cut = rng.choice([0, 0, None, rng.randrange(len(data))])
            reads[-1:] = [reads[-1] + data] if cut is None else [reads[-1] + data[:cut], data[cut:]]
        for data in filter(None, reads):
            while data:
                await eventually(lambda socket=socket: socket.reading)
                size = len(socket.connection.get_buffer(-1))
                socket.deliver(data[:size])
                data = data[size:]
        wanted = b"".join(requests).upper()
        await eventually(lambda socket=socket, wanted=wanted: socket.written == wanted)
        assert echo.heard == requests and not socket.closed


@pytest.mark.parametrize("requests", [[b"alone"], [b"ab"] * 2], ids=["one", "two"])
async def test_a_reply_that_fills_the_socket_counts_and_holds_back_the_next(pool, requests):
    socket, echo = connect(pool)
    socket.room, pool.budget.limit = 1, 2
    socket.deliver(b"".join(map(frame, requests)))
    assert pool.budget.exhausted
    socket.deliver(frame(b"next"))
    assert echo.heard == requests and not socket.reading
    socket.drain()
    await eventually(lambda: socket.written.endswith(b"NEXT"))
    assert socket.reading and not pool.budget.exhausted


@pytest.mark.parametrize("cold", [False, True])
async def test_only_a_cold_range_gives_way_between_small_pieces(pool, tmp_path, monkeypatch, cold):
    socket, echo = connect(pool)
    content, path = random.Random(5).randbytes(3 * COLD_BYTES + 1), tmp_path / "segment"
    path.write_bytes(content)
    found = FileRange(OpenFile(os.open(path, os.O_RDONLY)), 0, len(content), 0, 1, cold)

    def sendfile(_socket_fd, file_fd, position, count):
        socket.write(os.pread(file_fd, count, position))
        return count

    monkeypatch.setattr(platform, "sendfile", sendfile)
    monkeypatch.setattr(echo, "answer", lambda *_: [found])
    socket.deliver(frame(b"fetch"))
    assert len(socket.written) == (COLD_BYTES if cold else len(content))
    await eventually(lambda: socket.written == content)


async def test_a_whole_frame_over_the_limit_is_refused(pool):
    socket, echo = connect(pool)
    socket.deliver(frame(b"x" * (LIMIT + 1)))
    assert socket.closed and not echo.heard


async def test_a_hangup_sends_its_farewell_first(pool):
    socket, _ = connect(pool)
    socket.deliver(frame(b"rude"))
    assert socket.closed and socket.written == b"BYE"


@pytest.mark.parametrize("ending", [Connection.abort, Connection.finish])
async def test_an_ended_connection_takes_no_request(pool, ending):
    socket, echo = connect(pool)
    ending(socket.connection)
    socket.deliver(frame(b"late"))
    assert socket.closed and not echo.heard


async def test_a_request_may_abort_its_own_connection(pool, monkeypatch):
    socket, echo = connect(pool)
    failures = []
    monkeypatch.setattr(pool, "report_failure", lambda _, error: failures.append(error))
    echo.on_request = socket.connection.abort
    socket.deliver(frame(b"a"))
    assert socket.closed and not socket.written and not failures
