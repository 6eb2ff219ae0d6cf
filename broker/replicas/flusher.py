"""Syncs one log on a thread. All who ask while a sync is under way share the next one."""

import asyncio
import errno
from collections.abc import Callable
from functools import partial

from broker.runtime.workers import Workers
from storage.log.flush import Flush
from storage.log.log import Log

RETRY_SECONDS = 0.1

_Waiting = list[asyncio.Future[None]]


def _lacks_descriptors(error: BaseException) -> bool:
    """Then a file could not be opened, and no sync has failed. A burst of clients can cause it."""
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)


class Flusher:
    def __init__(
        self,
        log: Log,
        workers: Workers,
        on_synced: Callable[[], None],
        on_failure: Callable[[BaseException], None],
    ) -> None:
        self._log = log
        self._workers = workers
        self._on_synced = on_synced
        self._on_failure = on_failure
        self.closing = False
        self.stopped = False  # after a failed sync, a later one would prove nothing
        self._busy = self._wanted = False
        self._waiting: _Waiting = []
        self._timer: asyncio.TimerHandle | None = None

    def request(self) -> None:
        self._wanted = True
        if not self._busy:
            self._busy = True
            # The other requests of this turn may append too.
            asyncio.get_running_loop().call_soon(self._start)

    def request_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + seconds:
            self._cancel_timer()
            self._timer = loop.call_later(seconds, self.request)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    async def flush(self) -> None:
        """Returns when a sync that began after this call has ended, well or badly."""
        self._waiting.append(done := asyncio.get_running_loop().create_future())
        self.request()
        await done

    async def idle(self) -> None:
        while self._busy:
            await self.flush()

    def _start(self) -> None:
        waiting, self._waiting, self._wanted = self._waiting, [], False
        self._cancel_timer()
        try:
            job = None if self.stopped else self._log.prepare_flush(self.closing)
        except OSError as error:
            if _lacks_descriptors(error):
                self._waiting = waiting
                asyncio.get_running_loop().call_later(RETRY_SECONDS, self._start)
                return
            self._on_failure(error)
            job = None
        self._run(job, waiting)

    def _run(self, job: Flush | None, waiting: _Waiting) -> None:
        if job is None or self.stopped:
            self._end(waiting)
        else:
            self._workers.sync(job.run).add_done_callback(partial(self._finish, job, waiting))

    def _finish(self, job: Flush, waiting: _Waiting, running: asyncio.Future[None]) -> None:
        if running.cancelled():
            return
        if error := running.exception():
            if _lacks_descriptors(error):
                asyncio.get_running_loop().call_later(RETRY_SECONDS, self._run, job, waiting)
                return
            self._on_failure(error)
        else:
            job.finish()
            self._on_synced()
        self._end(waiting)

    def _end(self, waiting: _Waiting) -> None:
        for done in waiting:
            if not done.done():
                done.set_result(None)
        self._busy = False
        if self._wanted:
            self.request()
