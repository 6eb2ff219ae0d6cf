"""A thread for many short jobs in a row, at a fraction of what an executor spends on each."""

import asyncio
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread

_Job = tuple[Callable[[], None], Callable[[Exception | None], None]]


class SerialThread:
    """It starts with its first job."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs = SimpleQueue[_Job | None]()
        self._thread = Thread(target=self._serve, name=name, daemon=True)

    def submit(self, work: Callable[[], None], then: Callable[[Exception | None], None]) -> None:
        """`then` is called on the loop, with what `work` raised if it did."""
        self._jobs.put((work, then))
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        for work, then in iter(self._jobs.get, None):
            failure = None
            try:
                work()
            except Exception as error:
                failure = error
            self._loop.call_soon_threadsafe(then, failure)
