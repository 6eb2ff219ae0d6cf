"""The requests behind `cordwood transactions`."""

import time
import uuid
from collections.abc import Iterable

from msgspec import Struct

from broker.cli.clients.client import Client, check
from broker.cli.clients.coordinators import TRANSACTION, ask_coordinator
from broker.cli.clients.leaders import Place, by_leader
from broker.cli.clients.offsets import LATEST, offsets_at
from broker.cli.output import Failure
from protocol.errors import ErrorCode
from protocol.messages.describe_producers import (
    DescribeProducersRequest,
    ProducerState,
    TopicRequest,
)
from protocol.messages.describe_transactions import DescribeTransactionsRequest
from protocol.messages.init_producer_id import InitProducerIdRequest
from protocol.messages.list_transactions import ListTransactionsRequest
from protocol.messages.write_txn_markers import (
    WritableTxnMarker,
    WritableTxnMarkerTopic,
    WriteTxnMarkersRequest,
)
from protocol.topic_partition import by_topic

STATE_TOPIC = "__transaction_state"
ONGOING = "Ongoing"
OPEN = (ONGOING, "PrepareCommit", "PrepareAbort", "PrepareEpochFence")
# Ours, for what is open in a partition and that no coordinator has, or none that we can ask.
HANGING, UNKNOWN = "Hanging", "Unknown"

Writers = dict[tuple[Place, int], ProducerState]  # by partition and producer id


class Held(Struct):
    topic: str
    partition: int
    first_offset: int | None = None  # None until it has written there
    held_back: int | None = None  # from there to the end: what a committed reader waits for


class Transaction(Struct):
    id: str | None
    state: str
    producer_id: int
    producer_epoch: int
    timeout_ms: int | None
    age_ms: int | None  # without an id, since its last write
    partitions: list[Held]
    began_ms: int | None = None


async def coordinated(client: Client) -> list[Transaction]:
    """As the coordinators know them, without offsets."""
    found = []
    for broker in (await client.brokers()).values():
        check(listed := await client.call(ListTransactionsRequest(), broker))
        ids = [each.transactional_id for each in listed.transaction_states]
        described = await client.call(DescribeTransactionsRequest(ids), broker)
        for each in described.transaction_states:
            if each.error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND:  # it has just expired
                continue
            check(each)
            is_open = each.transaction_state in OPEN
            places = sorted((t.topic, i) for t in each.topics for i in t.partitions if is_open)
            found.append(
                Transaction(
                    each.transactional_id,
                    each.transaction_state,
                    each.producer_id,
                    each.producer_epoch,
                    each.transaction_timeout_ms,
                    _age_ms(each.transaction_start_time_ms) if is_open else None,
                    [Held(*place) for place in places],
                    each.transaction_start_time_ms if is_open else None,
                )
            )
    return found


async def all_transactions(client: Client) -> list[Transaction]:
    """The oldest first, with those that only partitions know."""
    topics = (await client.metadata()).topics
    places = [(t.name or "", p.partition_index) for t in topics for p in t.partitions]
    writers = await _open_writers(client, places)
    found = await coordinated(client)
    held = {((h.topic, h.partition), t.producer_id): h for t in found for h in t.partitions}
    if strays := writers.keys() - held:
        # One that was open both before and after we asked the coordinators did not just end.
        again = await _open_writers(client, {place for place, _ in strays})
        state = HANGING if await _sees_every_coordinator(client) else UNKNOWN
        by_producer: dict[int, Transaction] = {}
        for key in sorted(strays & again.keys()):
            writer = again[key]
            if writer.current_txn_start_offset == writers[key].current_txn_start_offset:
                age_ms = _age_ms(writer.last_timestamp)
                new = Transaction(None, state, key[1], writer.producer_epoch, None, age_ms, [])
                held[key] = Held(*key[0])
                by_producer.setdefault(key[1], new).partitions.append(held[key])
        found += by_producer.values()
    ends = await offsets_at(client, {place for place, _ in held}, LATEST)
    for key in held.keys() & writers:
        first = held[key].first_offset = writers[key].current_txn_start_offset
        held[key].held_back = max(ends[key[0]] - first, 0) if key[0] in ends else None
    return sorted(found, key=lambda each: (-(each.age_ms or 0), each.id or ""))


async def fence(client: Client, shown: Transaction) -> None:
    """As a successor of its producer would, which makes the coordinator abort."""
    name = shown.id or ""
    now = next((each for each in await coordinated(client) if each.id == name), None)
    if not now or now.state != ONGOING or now.began_ms != shown.began_ms:
        raise Failure(f"The transaction of {name} has ended meanwhile, so nothing was aborted.")
    request = InitProducerIdRequest(name, shown.timeout_ms or 1)
    await ask_coordinator(client, name, request, kind=TRANSACTION)


async def write_abort_markers(client: Client, hanging: Transaction) -> None:
    for held in hanging.partitions:
        place = held.topic, held.partition
        writer = (await _open_writers(client, [place])).get((place, hanging.producer_id))
        leaders = await by_leader(client, [place])
        if not (writer and leaders) or writer.current_txn_start_offset != held.first_offset:
            raise Failure("{}-{} has changed meanwhile. Run this again.".format(*place))
        marker = WritableTxnMarker(
            writer.producer_id,
            writer.producer_epoch,
            False,
            [WritableTxnMarkerTopic(held.topic, [held.partition])],
            max(writer.coordinator_epoch, 0),
        )
        response = await client.call(WriteTxnMarkersRequest([marker]), next(iter(leaders)))
        check(response.markers[0].topics[0].partitions[0])


async def _open_writers(client: Client, places: Iterable[Place]) -> Writers:
    """Leaves out partitions that have no leader, or that we may not read."""
    writers = {}
    for leader, led in (await by_leader(client, places)).items():
        request = DescribeProducersRequest([TopicRequest(*each) for each in by_topic(led).items()])
        for topic in (await client.call(request, leader)).topics:
            for partition in topic.partitions:
                for each in partition.active_producers:
                    if each.current_txn_start_offset >= 0:
                        writers[(topic.name, partition.partition_index), each.producer_id] = each
    return writers


async def _sees_every_coordinator(client: Client) -> bool:
    """A listing silently leaves out ids whose coordinator is down, or that we may not describe."""
    (topic,) = (await client.metadata([STATE_TOPIC])).topics
    if topic.error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED:
        return False
    if any(each.leader_id < 0 for each in topic.partitions):
        return False
    response = await client.call(DescribeTransactionsRequest([str(uuid.uuid4())]))
    denied = ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    return bool(response.transaction_states[0].error_code != denied)


def _age_ms(since_ms: int) -> int | None:
    return max(time.time_ns() // 1_000_000 - since_ms, 0) if since_ms >= 0 else None
