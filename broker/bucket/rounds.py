"""How the brokers of a cluster take one consistent point, while they go on serving.

Any broker begins a round. Each then takes these steps, and the next only when all have reported:

1. It makes its transaction coordinator wait, and cuts the coordinator's logs. So nothing is decided
   while the records are cut, and a transaction is either whole in the point or still open.
2. It cuts the groups' commits, which therefore lie before the ends that step 3 finds.
3. It cuts all other logs. The coordinators go on once every broker has.

No step waits for the bucket.
"""

import asyncio
from collections.abc import Callable
from enum import IntEnum

from broker.bucket.cut import Cut
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.metadata.bucket import ROUNDS, ROW, STEPS, Round
from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.metadata.topics import INTERNAL_TOPICS, TOPICS, TRANSACTIONS_TOPIC
from broker.services import Services
from protocol.errors import KafkaError

GATHER_SECONDS = 10
MAX_WAIT_SECONDS = 2  # for transactions


class Step(IntEnum):
    READY = 0
    TRANSACTIONS_CUT = 1
    COMMITS_CUT = 2
    ALL_CUT = 3
    SAVED = 4
    FAILED = 5


class Spoilt(Exception):
    """The round will give no whole point."""


class Rounds:
    def __init__(
        self,
        services: Services,
        transactions: TransactionCoordinator,
        on_begun: Callable[[], None],
        on_saved: Callable[[int], None],
    ) -> None:
        """`on_saved` is given the time of a round for which every broker has saved its point."""
        self._metadata, self._partitions = services.metadata, services.partitions
        self._transactions, self._on_begun, self._on_saved = transactions, on_begun, on_saved
        self._node_id = services.partitions.node_id
        self._metadata.listeners.append(self._on_image)

    async def next(self, begin_at_ms: int | None, pause_ms: int) -> Round | None:
        """The round that awaits this broker. If there is none, it may begin one at that time."""

        def begin(image: Image) -> Changes:
            last, steps = image.rows(ROUNDS).get(ROW), _steps(image)
            is_busy = any(step < Step.SAVED and id_ in image.brokers for id_, step in steps.items())
            if begin_at_ms is None or is_busy or self._awaiting(image):
                return {}
            if last and 0 <= begin_at_ms - last.time_ms < pause_ms:
                return {}
            time_ms = max(begin_at_ms, last.time_ms + 1 if last else 0)
            return ROUNDS.put(ROW, Round(time_ms, tuple(sorted(image.brokers))))

        image = self._metadata.image
        if _steps(image).get(self._node_id, Step.SAVED) < Step.SAVED:  # it was interrupted
            await self.report(image.rows(ROUNDS)[ROW], Step.FAILED)
        await self._metadata.change(begin)
        return self._awaiting(self._metadata.image)

    async def take(self, round_: Round, cut: Cut) -> Image:
        """Fills the cut, and returns the metadata that goes with it. Raises Spoilt."""
        partitions = self._partitions
        try:
            async with asyncio.timeout(GATHER_SECONDS):
                await self._reach(round_, Step.READY)
            image, decisions = self._metadata.image, partitions.of_topic(TRANSACTIONS_TOPIC)
            with self._transactions.waiting():
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    cut.take(decisions)
                    ends = [each.log.end_offset for each in decisions if each.leading]
                    await self._reach(round_, Step.TRANSACTIONS_CUT)
                    for topic in INTERNAL_TOPICS - {TRANSACTIONS_TOPIC}:
                        cut.take(partitions.of_topic(topic))
                    await self._reach(round_, Step.COMMITS_CUT)
                    cut.take(each for each in partitions.all() if each.topic not in INTERNAL_TOPICS)
                    await self._reach(round_, Step.ALL_CUT)
                if ends != [each.log.end_offset for each in decisions if each.leading]:
                    raise Spoilt("a transaction timed out or began while the point was taken")
        except TimeoutError:
            raise Spoilt("another broker took no part in time") from None
        except KafkaError as error:
            raise Spoilt(error.message) from None
        if self._metadata.image.differs(image, TOPICS):
            raise Spoilt("topics or leaders changed while the point was taken")
        return self._metadata.image

    async def report(self, round_: Round, step: Step) -> None:
        await self._metadata.change(lambda _: STEPS.put(self._node_id, (round_.time_ms, step)))

    async def _reach(self, round_: Round, step: Step) -> None:
        """Reports the step, and waits for the others."""
        await self.report(round_, step)
        while True:
            image = self._metadata.image
            steps = [_steps(image).get(node_id, -1) for node_id in round_.node_ids]
            if Step.FAILED in steps:
                raise Spoilt(f"broker {round_.node_ids[steps.index(Step.FAILED)]} gave up")
            if image.rows(ROUNDS).get(ROW) != round_ or image.brokers.keys() ^ round_.node_ids:
                raise Spoilt("a broker started or stopped while the point was taken")
            if min(steps) >= step:
                return
            await self._metadata.next_image()

    def _awaiting(self, image: Image) -> Round | None:
        last = image.rows(ROUNDS).get(ROW)
        is_new = last and self._node_id in last.node_ids and self._node_id not in _steps(image)
        return last if is_new else None

    def _on_image(self, previous: Image, image: Image) -> None:
        if image.differs(previous, ROUNDS):
            self._on_begun()
        if image.differs(previous, STEPS) and (last := image.rows(ROUNDS).get(ROW)):
            steps = _steps(image)
            if all(steps.get(node_id) == Step.SAVED for node_id in last.node_ids):
                self._on_saved(last.time_ms)


def _steps(image: Image) -> dict[int, int]:
    """How far each broker has come in the newest round."""
    last, rows = image.rows(ROUNDS).get(ROW), image.rows(STEPS).items()
    return {int(row): step for row, (time_ms, step) in rows if last and time_ms == last.time_ms}
