"""Adds a point to the bucket after each interval in which something has changed."""

import asyncio
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog

from broker.bucket.cut import UNSAVED_TABLES, Cut, outline_of, saved_rows
from broker.bucket.rounds import Rounds, Spoilt, Step
from broker.bucket.status import BucketStatus
from broker.cleanup.erasing import ERASE_JOBS
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.metadata.bucket import LINEAGE, PURGES, ROW, Lineage, Round
from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.runtime.errors import StartupError
from broker.runtime.periodic import PeriodicJob
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.runtime.workers import wait_at_most
from broker.services import Services
from protocol.errors import KafkaError
from storage.log.log import log_id
from storage.remote.bucket import Bucket
from storage.remote.errors import BucketError, DamagedObject
from storage.remote.history import History
from storage.remote.points import LogCopy
from storage.segment.segment import DamagedSegment

logger = structlog.get_logger()

T = TypeVar("T")

CHAIN_MS = 3_600_000  # points expire a chain at a time
LAST_POINT_SECONDS = 5  # how long a stop waits for it
THREADS = 4


class Backup:
    def __init__(
        self, services: Services, transactions: TransactionCoordinator, cluster_id: str
    ) -> None:
        self.services, self.cluster_id = services, cluster_id
        self.settings = services.metadata.image.config.settings  # none of ours is live
        self.bucket = Bucket(str(self.settings.cordwood_bucket_url))
        if folder := self.bucket.folder:
            for path in self.settings.data_dirs:
                if folder.resolve().is_relative_to(path.resolve()):
                    raise StartupError(f"cordwood.bucket.url lies inside the data directory {path}")
        self._interval_ms: int = self.settings.cordwood_bucket_interval_ms
        self.status = BucketStatus(self.bucket, self._interval_ms, services.clock)
        self.history: History | None = None  # until the bucket has answered
        self.on_saved: list[Callable[[], None]] = []
        # What the next point is to do: move off some packs, and send again what others held.
        self.leaving: set[bytes] = set()
        self.missing: set[bytes] = set()
        self._metadata, self._partitions = services.metadata, services.partitions
        self._threads = ThreadPoolExecutor(THREADS, "bucket")
        self._job = PeriodicJob("backup", self._save_if_due, self._pause_ms)
        self._rounds: Rounds | None = None
        if self._metadata.image.clustered:
            self._rounds = Rounds(services, transactions, self._job.wake, self._note_whole)
        self._seen: tuple[Image, list[tuple[object, ...]]] | None = None
        # Counts of the cuts that were taken, are needed, and have become a whole point.
        self._cuts = self._needed = self._whole = 0
        self._cut_ms = self._began_ms = 0
        self._wants_chain = self._hurries = False
        self._attempted = asyncio.Event()
        self._saving = asyncio.Lock()
        self._log = RateLimitedLog()

    def start(self) -> None:
        self.services.workers.spawn(self._job.run())
        self._job.wake()

    async def close(self) -> None:
        self._job.stop()
        if self._rounds is None:
            await wait_at_most(LAST_POINT_SECONDS, self._save_if_due())
        self.bucket.close()  # which ends whatever the threads are doing

    def on_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """For work that waits for the bucket, which must not take up the common threads."""
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    def begin_chain(self) -> None:
        self._wants_chain = True

    async def leave(self, history: History) -> None:
        """Has the points go to a new history from now on."""

        def unname(image: Image) -> Changes:
            is_current = image.rows(LINEAGE)[ROW].history == history.name
            return LINEAGE.put(ROW, Lineage(None, history.name)) if is_current else {}

        await self._metadata.change(unname)

    def hurry(self) -> None:
        """Has the next point taken without a pause, unless the last attempt failed."""
        if not self.status.problem:
            self._hurries = True
            self._job.wake()

    async def logs_of(self, node_id: int) -> Mapping[bytes, LogCopy]:
        """In another broker's newest point. Raises BucketError."""
        while self.history is None and not self.status.problem:
            await self._attempted.wait()
        if (history := self.history) is None:
            raise BucketError(str(self.status.problem))
        return await self.on_thread(partial(history.peer, node_id))

    async def next_point(self, *, new_chain: bool = False) -> History:
        """Has a whole point taken now. Waits for as long as that fails."""
        self._wants_chain |= new_chain
        needed = self._cuts + 1
        self._needed = max(self._needed, needed)
        self._hurries = True
        self._job.wake()
        while self._whole < needed or self.history is None:
            await self._attempted.wait()
        return self.history

    def _pause_ms(self) -> int:
        """Time spent sending counts towards the interval."""
        spent_ms = self.services.clock.real_ms() - self._began_ms
        return self._interval_ms - (0 if self.status.problem else max(spent_ms, 0))

    async def _save_if_due(self) -> None:
        async with self._saving:
            self._began_ms = now_ms = self.services.clock.real_ms()
            lineage = self._metadata.image.rows(LINEAGE).get(ROW)
            if self.history and lineage and lineage.parent == self.history.name:
                self.history = self._seen = None
            try:
                history = self.history = self.history or await self._open()
                self._look_for_changes(history, now_ms)
                is_due, time_ms = self._whole < self._needed, max(now_ms, history.last_ms + 1)
                if not is_due:
                    self.status.note_current(now_ms)
                pause_ms, self._hurries = 0 if self._hurries else self._interval_ms * 9 // 10, False
                if self._rounds is None:
                    if is_due:
                        await self._save_alone(history, time_ms)
                elif round_ := await self._rounds.next(time_ms if is_due else None, pause_ms):
                    await self._save_in_round(history, self._rounds, round_)
            except (KafkaError, OSError, Spoilt) as error:
                self.status.note_problem(str(error))
                self._log.warning("no point saved", cause=str(error))
                if isinstance(error, DamagedSegment):
                    self._partitions.on_damage()
                if isinstance(error, DamagedObject) and error.pack:
                    self.missing.add(error.pack)
            self._announce()

    async def _open(self) -> History:
        image = self._metadata.image
        inode = 0 if image.clustered else os.stat(self._partitions.volumes[0].directory.path).st_ino

        def name_history(image: Image) -> Changes:
            old = image.rows(LINEAGE).get(ROW, Lineage(None))
            if old.history and (image.clustered or old.inode == inode):
                return {}
            return LINEAGE.put(ROW, Lineage(os.urandom(6).hex(), old.history or old.parent, inode))

        await self._metadata.change(name_history)
        lineage = self._metadata.image.rows(LINEAGE)[ROW]
        name = self.status.history = str(lineage.history)
        history = History(self.bucket, self.cluster_id, name, self._partitions.node_id)
        await self.on_thread(partial(history.open, lineage.parent))
        logger.info("bucket opened", url=self.bucket.url, history=name)
        return history

    def _look_for_changes(self, history: History, now_ms: int) -> None:
        image, outline = self._metadata.image, outline_of(self._partitions.all())
        seen, self._seen = self._seen, (image, outline)
        # A follower takes nothing from a leader that owes a purge, and catches up afterwards.
        ignored = UNSAVED_TABLES - {PURGES.name}
        if not seen or seen[1] != outline or image.changed_tables(seen[0]) - ignored:
            # Followers learn of their leaders' pieces one point later.
            self._needed = max(self._needed, self._cuts + (2 if self._rounds else 1))
        # On an idle broker too, or else what the chain has dropped would never expire.
        chain_ms = min(CHAIN_MS, self.settings.cordwood_bucket_retention_ms)
        if history.last and history.last.number and now_ms - history.chain_ms > chain_ms:
            self._wants_chain = True
        if self._wants_chain or self.leaving or self.missing:
            self._needed = max(self._needed, self._cuts + 1)

    async def _save_alone(self, history: History, time_ms: int) -> None:
        cut = self._new_cut(history, time_ms)
        cut.take(self._partitions.all())
        await self._save(history, cut, self._metadata.image, (self._partitions.node_id,))
        self._note_whole(time_ms)

    async def _save_in_round(self, history: History, rounds: Rounds, round_: Round) -> None:
        cut, step = self._new_cut(history, round_.time_ms), Step.FAILED
        try:
            if round_.time_ms <= history.last_ms:
                raise Spoilt("the clock is behind the last point")
            try:
                image = await rounds.take(round_, cut)
            except Spoilt as error:
                await rounds.report(round_, Step.FAILED)
                cut.problem, image = str(error), self._metadata.image
                cut.take(each for each in self._partitions.all() if each not in cut.taken)
            await self._save(history, cut, image, round_.node_ids)
            step = Step.SAVED
            self.status.note_problem("another broker has not saved its part of the point")
        finally:
            with suppress(KafkaError):
                await rounds.report(round_, step)

    def _new_cut(self, history: History, time_ms: int) -> Cut:
        self._cuts, self._cut_ms = self._cuts + 1, time_ms
        missing, self.missing = self.missing, set()
        history.forget(missing)
        leaving, self.leaving = self.leaving, set()
        return Cut(history, leaving, self._wants_chain)

    async def _save(
        self, history: History, cut: Cut, image: Image, node_ids: tuple[int, ...]
    ) -> None:
        """A cut that cannot be restored is saved too, so that its segments count as copied."""
        node_id, purges = self._partitions.node_id, image.rows(PURGES).values()
        erased = {job.topic_id for job in image.rows(ERASE_JOBS).values()}
        erased |= {purge.topic_id for purge in purges if node_id in purge.owed}
        # A peer that has yet to purge may offer a pack that this broker has just left.
        peer_ids = set(image.members).difference([node_id], *(purge.owed for purge in purges))
        cut.check_covers(image)
        await cut.committed()

        def save() -> None:
            history.save(
                self._cut_ms,
                saved_rows(image),
                cut.sources(erased),
                () if cut.problem else node_ids,
                absent=_own_logs(image, node_id),
                peer_ids=sorted(peer_ids),
                leaving=cut.leaving,
                new_chain=cut.begins_chain,
            )

        await self.on_thread(save)
        self._wants_chain &= not cut.begins_chain
        for listener in self.on_saved:
            listener()
        if cut.problem:
            raise Spoilt(cut.problem)

    def _note_whole(self, time_ms: int) -> None:
        if time_ms == self._cut_ms and self._whole < self._cuts:
            self._whole = self._cuts
            self.status.note_point(time_ms)
            self._announce()
            for listener in self.on_saved:
                listener()

    def _announce(self) -> None:
        self._attempted.set()
        self._attempted = asyncio.Event()


def _own_logs(image: Image, node_id: int) -> list[bytes]:
    return [
        log_id(topic.id, index)
        for topic in image.topics.values()
        for index, state in enumerate(topic.partitions)
        if node_id in state.replicas
    ]
