"""A port for HTTP, whose server is loaded only when the first caller arrives."""

import asyncio
import errno
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from broker.network import addresses, sockets
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers

# Loads a server, which serves the sockets for as long as its context lasts.
Load = Callable[[Sequence[socket.socket]], Awaitable[AbstractAsyncContextManager[None]]]


class HttpPort:
    """Bound at once, so that a busy port stops start-up before any file changes."""

    def __init__(self, host: str, port: int, setting: str) -> None:
        """Raises StartupError, which names the `setting`."""
        self.host = host
        try:
            self._sockets = sockets.listen(host, port, sockets.SocketOptions())
        except OSError as error:
            cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise StartupError(f"Cannot listen on {host}:{port} ({setting}): {cause}") from None
        name = "localhost" if host in addresses.WILDCARDS else f"[{host}]" if ":" in host else host
        self.address = f"{name}:{self._sockets[0].getsockname()[1]}"
        self.exposed = not all(addresses.is_loopback(s.getsockname()[0]) for s in self._sockets)
        self._loading: asyncio.Task[None] | None = None
        self._serving = AsyncExitStack()

    def start(self, workers: Workers, load: Load) -> None:
        def first_caller() -> None:
            self._stop_watching()  # callers wait in the socket's backlog
            self._loading = workers.spawn(self._serve(load))

        for each in self._sockets:
            asyncio.get_running_loop().add_reader(each.fileno(), first_caller)

    async def close(self) -> None:
        if self._loading:
            await asyncio.wait([self._loading])
        else:
            self._stop_watching()
        await self._serving.aclose()
        for each in self._sockets:
            each.close()

    def _stop_watching(self) -> None:
        for each in self._sockets:
            asyncio.get_running_loop().remove_reader(each.fileno())

    async def _serve(self, load: Load) -> None:
        try:
            await self._serving.enter_async_context(await load(self._sockets))
        finally:
            for each in self._sockets:  # the server has copies; if it failed, callers are refused
                each.close()
