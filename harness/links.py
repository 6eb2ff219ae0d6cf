"""Loopback relays that tests can cut. A cut link holds bytes back, as a real one would."""

import asyncio
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from harness.processes import LOOPBACK, free_port

ETCD = 0  # its place among the node ids; further members count down from there
_CLIENT_ID = re.compile(rb"broker-(\d)")


@dataclass
class _Connection:
    link: frozenset
    sent: bytearray = field(default_factory=bytearray)  # by a broker that calls etcd
    frozen: bool = False


class Links:
    """Every connection between two nodes goes through here, and is known by both ends' ids."""

    def __init__(self):
        self._cut = frozenset()
        self._tripwires = {}
        self._delays = {}
        self._signatures = {}
        self._connections = []
        self._loop = asyncio.new_event_loop()
        self._changed = asyncio.Event()
        self._servers = []
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def relay(self, target, port, source=None):
        """A port that leads to `port` on node `target`. By default the caller names itself."""
        entrance = free_port()

        async def serve(reader, writer):
            with suppress(OSError, asyncio.CancelledError):
                await self._carry(reader, writer, source, target, port)
            writer.transport.abort()

        self._servers.append(self._run(asyncio.start_server(serve, LOOPBACK, entrance)))
        return entrance

    def recognise(self, node, words):
        """A caller whose first bytes contain these is that node."""
        self._signatures[words] = node

    def cut(self, *pairs):
        self._set(self._cut | {frozenset(pair) for pair in pairs})

    def hold(self, words, *pair):
        """Cut the link just before it carries these bytes."""
        self._tripwires[frozenset(pair)] = words

    def delay(self, words, *pair):
        """Freeze the one connection that next carries these bytes. Returns what lets them go."""
        held = []
        self._delays[frozenset(pair)] = words, held

        def release():
            held.pop().frozen = False
            self._set(self._cut)

        return release

    def freeze(self, words, node):
        """The broker's connections to etcd that have sent these bytes go silent. New ones work."""
        found = [each for each in self._connections if node in each.link and words in each.sent]
        assert found, f"no connection has sent {words}"
        for each in found:
            each.frozen = True

    def count(self, words, node):
        """How often the broker has sent these bytes to etcd."""
        return sum(each.sent.count(words) for each in self._connections if node in each.link)

    def is_cut(self, *pair):
        return frozenset(pair) in self._cut

    def heal(self):
        self._set(frozenset())

    def close(self):
        async def end():
            for server in self._servers:
                server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self._run(end())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _set(self, cut):
        async def apply():
            self._cut, changed, self._changed = cut, self._changed, asyncio.Event()
            changed.set()

        self._run(apply())

    async def _carry(self, reader, writer, source, target, port):
        first = await reader.read(1 << 16)
        if named := _CLIENT_ID.search(first):
            source = int(named[1])
        source = next((node for words, node in self._signatures.items() if words in first), source)
        connection = _Connection(frozenset({source, target}))
        sent = None
        if source is not None and target <= ETCD < source:
            sent = connection.sent = bytearray(first)
            self._connections.append(connection)
        await self._passable(connection, first)
        far_reader, far_writer = await asyncio.open_connection(LOOPBACK, port)
        far_writer.write(first)
        try:
            await asyncio.gather(
                self._pump(connection, reader, far_writer, sent),
                self._pump(connection, far_reader, writer),
            )
        finally:
            far_writer.transport.abort()

    async def _pump(self, connection, reader, writer, record=None):
        with suppress(OSError):
            while data := await reader.read(1 << 18):
                if record is not None:
                    record += data
                await self._passable(connection, data)
                writer.write(data)
                await writer.drain()
        await self._passable(connection)
        writer.close()

    async def _passable(self, connection, data=b""):
        link = connection.link
        if link in self._tripwires and self._tripwires[link] in data:
            del self._tripwires[link]
            self._cut |= {link}
        if link in self._delays and self._delays[link][0] in data:
            connection.frozen = True
            self._delays.pop(link)[1].append(connection)
        while link in self._cut or connection.frozen:
            await self._changed.wait()
