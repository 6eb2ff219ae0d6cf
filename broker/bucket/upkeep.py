"""Takes out of the bucket what has expired, been deleted, or been erased."""

from functools import partial

import structlog
from msgspec.structs import replace

from broker.bucket.backup import Backup
from broker.bucket.tiering import Tiering
from broker.metadata.bucket import PURGES
from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.runtime.periodic import PeriodicJob
from protocol.errors import KafkaError
from storage.remote.errors import BucketError, SharedHistory
from storage.remote.history import History
from storage.remote.pieces import ALL_TOPICS, PackId, topic_bit, writer_of
from storage.remote.points import PointName, points_folder
from storage.remote.sweep import bytes_in_use, list_packs

logger = structlog.get_logger()

LONGEST_PAUSE_MS = 600_000  # after failures
# A pack of which less is in use has that moved, so that a few lasting records do not keep it all.
MIN_SHARE_IN_USE = 0.25


class Upkeep:
    def __init__(self, backup: Backup, tiering: Tiering) -> None:
        self._tiering = tiering
        self._backup, self._metadata = backup, backup.services.metadata
        self._node_id = backup.services.partitions.node_id
        self._keep_ms: int = backup.settings.cordwood_bucket_retention_ms
        self._pause_ms: int = backup.settings.cordwood_bucket_interval_ms
        self._job = PeriodicJob("bucket upkeep", self._run_if_due, lambda: self._pause_ms)
        self._missed: set[bytes] = set()
        self._swept_chain_ms = 0  # when the chain began that was the newest at the last sweep
        self._expiries: list[int] = []  # when the chains began that will each make another expire

    def start(self) -> None:
        self._metadata.listeners.append(self._on_image)
        self._backup.services.workers.spawn(self._job.run())

    def _on_image(self, previous: Image, image: Image) -> None:
        if image.differs(previous, PURGES):
            self._job.wake()

    async def _run_if_due(self) -> None:
        try:
            await self._purge_and_sweep()
        except (KafkaError, OSError) as error:
            self._backup.status.sweep_problem = str(error)
            self._pause_ms = min(2 * self._pause_ms, LONGEST_PAUSE_MS)
            raise
        self._backup.status.sweep_problem = None
        self._pause_ms = self._backup.settings.cordwood_bucket_interval_ms

    async def _purge_and_sweep(self) -> None:
        purges = self._metadata.image.rows(PURGES).items()
        if owed := {row: each.topic_id for row, each in purges if self._node_id in each.owed}:
            await self._purge(set(owed.values()))
            for row in owed:
                await self._metadata.change(partial(self._sign_off, row))
        history, whole_ms = self._backup.history, self._backup.status.last_point_ms
        if history and whole_ms:
            before_ms = min(self._backup.services.clock.real_ms() - self._keep_ms, whole_ms)
            is_due = any(each <= before_ms for each in self._expiries)
            if is_due or history.chain_ms != self._swept_chain_ms:
                await self._sweep(history, before_ms)

    async def _sweep(self, history: History, before_ms: int) -> None:
        backup, state, last, chain_ms = self._backup, history.state, history.last, history.chain_ms
        await self._tiering.follow_moves(history)
        kept, sizes = await self._remove(history, before_ms)
        self._swept_chain_ms = chain_ms
        starts = [each.time_ms for each in kept if not each.number]
        self._expiries = [each for each in starts[1:] if each > before_ms]
        if last and last not in kept:  # somebody has emptied the bucket
            backup.begin_chain()

        def survey() -> tuple[set[bytes], set[bytes]]:
            used, writer = bytes_in_use(state.copies()), writer_of(history.folder)
            sparse = {pack for pack in used if used[pack] < sizes.get(pack, 0) * MIN_SHARE_IN_USE}
            # A peer's pack may be full of partitions that this broker does not hold.
            peers = {writer_of(points_folder(backup.cluster_id, history.name, n)) for n in members}
            own = {pack for pack in sparse if PackId.of(pack).writer not in peers - {writer}}
            return own, used.keys() - sizes.keys()

        members = self._metadata.image.members
        sparse, missing = await backup.on_thread(survey)
        # What is on the disk is sent again. So a pack that is missed twice held tiered records.
        backup.status.lost_packs = len(missing & self._missed)
        if news := missing - self._missed:
            logger.error("packs are missing from the bucket", count=len(news))
        self._missed = missing
        backup.leaving |= sparse
        backup.missing |= news

    async def _purge(self, topic_ids: set[bytes]) -> None:
        """Leaves each pack that may have bytes of those topics which no log holds any more."""
        backup, topics = self._backup, 0
        for topic in map(self._metadata.image.topics_by_id.get, topic_ids):
            topics |= topic_bit(topic.name) if topic else ALL_TOPICS

        def tainted() -> set[bytes]:
            used = bytes_in_use(history.state.copies())
            sizes = list_packs(backup.bucket, backup.cluster_id)
            unused = (pack for pack in used if used[pack] < sizes.get(pack, 0))
            ids = ((pack, PackId.of(pack)) for pack in unused)
            return {pack for pack, id_ in ids if id_.topics & topics and id_.time_ms < since_ms}

        history = await backup.next_point()
        if any(log_id.startswith(tuple(topic_ids)) for log_id in history.stale):
            raise BucketError("a replica is offline, and its copy may hold an erased key")
        since_ms = history.last_ms + 1
        left: set[bytes] = set()
        while packs := await backup.on_thread(tainted):
            if packs == left:
                raise BucketError("what else lies in the packs of an erased key was not moved")
            left = packs
            backup.leaving |= packs
            await backup.next_point()
        await self._tiering.follow_moves(history)
        await backup.next_point(new_chain=True)
        await self._remove(history, backup.status.last_point_ms or 0)
        logger.info("bucket purged", history=history.name)

    async def _remove(
        self, history: History, before_ms: int
    ) -> tuple[list[PointName], dict[bytes, int]]:
        """Returns the points and the packs that are left."""
        backup, sweep = self._backup, history.sweep
        try:
            kept = await backup.on_thread(partial(sweep.remove_points, before_ms))
        except SharedHistory:
            await backup.leave(history)
            raise
        if (image := self._metadata.image).clustered:
            await backup.on_thread(partial(sweep.remove_brokers, image.members, before_ms))
        sent = backup.bucket.sent_pack_bytes
        sizes = await backup.on_thread(sweep.remove_packs)
        backup.status.swept_bytes = sum(sizes.values()) - sent
        backup.status.other_histories = sorted(sweep.histories - {history.name})
        return kept, sizes

    def _sign_off(self, row: str, image: Image) -> Changes:
        if (purge := image.rows(PURGES).get(row)) is None:
            return {}
        owed = purge.owed.intersection(image.members) - {self._node_id}
        return PURGES.put(row, replace(purge, owed=owed)) if owed else PURGES.delete(row)
