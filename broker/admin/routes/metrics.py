"""Prometheus metrics. Nothing is kept for them: each scrape reads the broker's own state."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from broker.admin.exchange import part
from broker.admin.queues.overview import Queue, QueuePartition, Queues
from broker.cleanup.cleanup import Cleanup
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.groups.lag import add_lag
from broker.coordinators.groups.overview import GroupOverview, OffsetOverview
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.damage.health import damaged_partitions
from broker.metadata.brokers import BrokerIdentity
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.network.pool import ConnectionPool
from broker.quotas.switch import Quotas
from broker.replicas.ends import Ends
from broker.replicas.health import offline
from broker.replicas.manager import Partitions
from broker.requests.any_broker import AnyBroker
from broker.runtime.health import Health
from broker.runtime.metrics import Family, Metrics, family, histogram, lazy_family, single
from broker.runtime.stalls import Stalls
from broker.runtime.throttling import Throttling
from broker.runtime.traffic import ERRORS, Traffic
from broker.runtime.turns import in_turns
from broker.runtime.workers import Workers
from broker.security.status import SecurityStatus
from cordwood import __version__
from protocol.errors import ErrorCode
from storage.clock import Clock

routes = web.RouteTableDef()

QUEUE_SECONDS = 5  # a broker that hangs must not take the other metrics with it
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LINES_PER_WRITE = 200

STALLS = web.AppKey("stalls", Stalls)


def attach(app: web.Application) -> None:
    app[STALLS] = Stalls()


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.StreamResponse:
    replicas, clock = part(request, Partitions), part(request, Clock)
    groups = await part(request, GroupCoordinator).overview()
    await add_lag(groups, part(request, Ends), clock)
    transactions = await _transactions(part(request, TransactionCoordinator), clock)
    queues = await _own_queues(request)
    process = await part(request, Workers).run(_process)
    families = chain(
        _broker(part(request, BrokerIdentity), part(request, ConnectionPool), replicas),
        _health(part(request, Health), request.app[STALLS]),
        _requests(part(request, Traffic)),
        _security(part(request, SecurityStatus)),
        _throttling(part(request, Quotas).throttling),
        _logs(replicas),
        _replication(part(request, Metadata).image, replicas),
        _cleanup(part(request, Cleanup), replicas, clock.real_ms()),
        *(source() for source in part(request, Metrics).sources),
        transactions,
        _groups(groups),
        _queues(queues),
    )
    response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE})
    await response.prepare(request)
    with suppress(ConnectionError):
        if request.method != "HEAD":
            await response.write(process)
            await _write(response, chain.from_iterable(families))
    return response


async def _write(response: web.StreamResponse, lines: Iterator[str]) -> None:
    """In pieces, because there can be a million lines."""
    async for text in in_turns(iter(lambda: "".join(islice(lines, LINES_PER_WRITE)), "")):
        await response.write(text.encode(errors="replace"))


def _process() -> bytes:
    ProcessCollector(registry=(registry := CollectorRegistry()))
    return generate_latest(registry)


def _broker(
    broker: BrokerIdentity, connections: ConnectionPool, replicas: Partitions
) -> Iterator[Family]:
    identity = [(__version__, broker.node_id, broker.cluster_id, 1)]
    yield family("info", "Which broker this is.", "version node_id cluster_id", identity)
    yield single("connections", "Open Kafka connections.", len(connections))
    volumes = replicas.volumes
    free = []
    for volume in volumes:
        with suppress(OSError):  # a disk that has failed must not take the other metrics with it
            free.append((volume.directory.path, volume.free_bytes()))
    yield family("disk_free_bytes", "Free space under a data directory.", "directory", free)
    full = [(each.directory.path, each.full) for each in volumes]
    yield family("disk_full", "1 while writes are refused for lack of space.", "directory", full)
    writers = {volume.directory.path: each for volume, each in replicas.writers.items()}
    seconds = {path: each.sync_seconds for path, each in writers.items()}
    yield histogram("sync_duration_seconds", "Time that a sync takes.", "directory", seconds)
    batches = {path: each.batches_per_sync for path, each in writers.items()}
    yield histogram("sync_batches", "Record batches that share one sync.", "directory", batches)


def _health(health: Health, stalls: Stalls) -> Iterator[Family]:
    kinds = Counter(each.kind for each in health.reasons())
    yield family("unwell", "Reasons why the broker is not ready.", "kind", kinds.items())
    doc = "How late the event loop ran a timer."
    yield histogram("loop_stall_seconds", doc, "", {"": stalls.read()})


def _requests(by_key: Traffic) -> Iterator[Family]:
    traffic = {key.kafka_name: each for key, each in by_key.items()}
    seconds = {api: each.seconds for api, each in traffic.items()}
    yield histogram("request_duration_seconds", "Time to answer, waits included.", "api", seconds)
    counts = [(api, sum(each.counts)) for api, each in seconds.items()]
    yield family("requests_total", "Requests answered.", "api", counts)
    received = [(api, each.bytes_in) for api, each in traffic.items()]
    yield family("request_bytes_total", "Bytes of requests.", "api", received)
    sent = [(api, each.bytes_out) for api, each in traffic.items()]
    yield family("response_bytes_total", "Bytes of responses.", "api", sent)
    errors = (
        (key.kafka_name, ErrorCode(code).name, count)
        for key, counts_by_code in ERRORS.items()
        for code, count in counts_by_code.items()
    )
    yield family("request_errors_total", "Error codes in responses.", "api error", errors)


def _security(status: SecurityStatus) -> Iterator[Family]:
    logins = ((*key, count) for key, count in status.failed_logins.items())
    yield family("failed_logins_total", "Logins that failed.", "listener mechanism", logins)
    refusals = ((kind.name, op.name, count) for (kind, op), count in status.refusals.items())
    yield family("acl_refusals_total", "Refusals by the ACLs.", "resource operation", refusals)
    ends = ((name, each.ends.timestamp()) for name, each in status.certificates.items())
    doc = "When the first certificate of a key store expires."
    yield family("certificate_expiry_timestamp_seconds", doc, "listener", ends)


def _throttling(counted: Throttling) -> Iterator[Family]:
    times, seconds = counted.times.items(), counted.seconds.items()
    yield family("throttled_total", "Times that a quota held something back.", "quota", times)
    yield family("throttled_seconds_total", "The waits that it imposed.", "quota", seconds)


def _logs(replicas: Partitions) -> Iterator[Family]:
    partitions, labels = list(replicas.all()), "topic partition"
    for name, doc, attribute in (
        ("log_size_bytes", "The size of a replica's segments.", "size"),
        ("log_start_offset", "The first offset that can be read.", "start_offset"),
        ("log_last_stable_offset", "Where read_committed stops.", "last_stable_offset"),
        ("log_high_watermark", "The first offset that is not committed.", "high_watermark"),
        ("log_end_offset", "The next offset to be written.", "end_offset"),
    ):
        yield family(name, doc, labels, ((*p.key, getattr(p.log, attribute)) for p in partitions))
    segments = ((*p.key, len(p.log.segments)) for p in partitions)
    yield family("log_segments", "A replica's segments.", labels, segments)


def _replication(image: Image, replicas: Partitions) -> Iterator[Family]:
    doc = "Without a leader, or stopped on this broker."
    yield single("offline_partitions", doc, len(offline(image, replicas)))
    damaged = damaged_partitions(replicas)
    yield single("damaged_partitions", "Replicas with damage or an unaccepted loss.", damaged)
    led = [p for p in replicas.all() if p.followers]
    short = sum(p.state.is_under_replicated for p in led)
    yield single("under_replicated_partitions", "Led here, with a replica out of sync.", short)
    stuck = sum(len(p.state.in_sync) < p.min_in_sync for p in led)
    yield single("under_min_isr_partitions", "Led here, with too few in sync to commit.", stuck)
    lags = (
        (*p.key, replica, max(p.log.end_offset - progress.end_offset, 0))
        for p in led
        if p.followers
        for replica, progress in p.followers.progress.items()
        if progress.end_offset >= 0
    )
    yield family("replica_lag", "Offsets that a follower lacks.", "topic partition broker", lags)


def _cleanup(cleanup: Cleanup, replicas: Partitions, now_ms: int) -> Iterator[Family]:
    facts = cleanup.statistics()
    ratios = (
        (*p.key, facts.dirty_ratios.get(p.name, 0)) for p in replicas.all() if p.log.config.compact
    )
    yield family("log_dirty_ratio", "As the cleaner last found it.", "topic partition", ratios)
    # Stamping tombstones can add a few bytes.
    reclaimed = ((cause, max(size, 0)) for cause, size in facts.reclaimed_bytes.items())
    yield family("reclaimed_bytes_total", "Bytes that cleanup has removed.", "cause", reclaimed)
    yield single("deleted_files_bytes", "In files that wait to be unlinked.", facts.deleted_bytes)
    held = (
        (*p.key, facts.held_bytes.get(p.name, 0))
        for p in replicas.all()
        if p.log.config.retention_groups
    )
    doc = "What retention would have deleted, but for the groups that it follows."
    yield family("retention_held_bytes", doc, "topic partition", held)
    unread = (
        (topic, group, count)
        for topic, groups in facts.unread_records.items()
        for group, count in groups.items()
    )
    doc = "Records that retention deleted before an active group had read them."
    yield family("unread_records_deleted_total", doc, "topic group", unread)
    yield single("cleaner_rounds_total", "Rounds of compaction.", facts.rounds)
    for name, doc, ms in (
        ("cleaner_seconds_since_check", "Since the cleaner looked for work.", facts.last_check_ms),
        ("cleaner_seconds_since_round", "Since a round ended.", facts.last_round_ms),
    ):
        yield single(name, doc, None if ms is None else (now_ms - ms) / 1000)
    yield single("cleanup_paused", "1 while cleanup is paused.", facts.paused is not None)
    failed = len(facts.uncleanable)
    yield single("uncleanable_partitions", "Replicas whose last round failed.", failed)


async def _transactions(coordinator: TransactionCoordinator, clock: Clock) -> list[Family]:
    starts = [
        each.started_ms
        async for shard in in_turns(await coordinator.shards())
        async for each in in_turns(list(shard.machine.transactions.values()))
        if not each.is_idle
    ]
    now_ms = clock.real_ms()
    age_ms = now_ms - min((each for each in starts if 0 <= each < now_ms), default=now_ms)
    return [
        single("open_transactions", "Those that this broker coordinates.", len(starts)),
        single("oldest_open_transaction_seconds", "The age of the oldest, or 0.", age_ms / 1000),
    ]


def _groups(groups: list[GroupOverview]) -> Iterator[Family]:
    def by_offset(name: str, doc: str, read: Callable[[OffsetOverview], float | None]) -> Family:
        rows = (
            (g.id, each.topic, each.partition, read(each)) for g in groups for each in g.offsets
        )
        return lazy_family(name, doc, "group topic partition", rows)

    members = ((group.id, len(group.members)) for group in groups)
    yield lazy_family("group_members", "A group's members.", "group", members)
    yield by_offset("group_offset", "A group's committed offset.", lambda each: each.offset)
    yield by_offset("group_lag", "From there to the high watermark.", lambda each: each.lag)
    doc = "The age of the next batch that it has to read."
    yield by_offset("group_lag_seconds", doc, lambda each: each.lag_ms and each.lag_ms / 1000)


async def _own_queues(request: web.Request) -> list[Queue]:
    queues = Queues(part(request, AnyBroker), part(request, GroupCoordinator))
    with suppress(TimeoutError):
        async with asyncio.timeout(QUEUE_SECONDS):
            return (await queues.of_brokers([part(request, BrokerIdentity).node_id]))[0]
    return []


def _queues(queues: list[Queue]) -> Iterator[Family]:
    def each(name: str, doc: str, read: Callable[[QueuePartition], float | None]) -> Family:
        rows = ((q.id, p.topic, p.partition, read(p)) for q in queues for p in q.partitions)
        return lazy_family(f"queue_{name}", doc, "group topic partition", rows)

    def age(partition: QueuePartition) -> float | None:
        return None if partition.waiting is None else (partition.oldest_age_ms or 0) / 1000

    members = ((queue.id, len(queue.members)) for queue in queues)
    yield lazy_family("queue_members", "A share group's members.", "group", members)
    yield each("waiting", "Records that could be delivered now.", lambda p: p.waiting)
    yield each("in_flight", "Records that members hold.", lambda p: p.in_flight)
    yield each("backing_off", "Records that wait for another attempt.", lambda p: p.backing_off)
    yield each("dead_total", "Records that were given up.", lambda p: p.dead)
    yield each("oldest_seconds", "The age of the first unfinished record.", age)
    letters = ((queue.id, queue.dead_letters) for queue in queues)
    yield lazy_family("queue_dead_letters", "Those not yet sent back.", "group", letters)
