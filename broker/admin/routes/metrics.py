"""Prometheus metrics. Nothing is kept for them: each scrape reads the broker's own state."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from aiohttp import web
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from broker.admin import views
from broker.admin.exchange import part
from broker.cleanup.cleanup import Cleanup
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.damage.health import damaged_partitions
from broker.metadata.brokers import BrokerIdentity
from broker.network.pool import ConnectionPool
from broker.quotas.switch import Quotas
from broker.replicas.manager import Partitions
from broker.runtime.histogram import Histogram
from broker.runtime.throttling import Throttling
from broker.runtime.traffic import Traffic
from broker.runtime.workers import Workers
from broker.security.status import SecurityStatus
from cordwood import __version__
from storage.clock import Clock

routes = web.RouteTableDef()

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Rows = Iterable[tuple[object, ...]]  # each holds its labels, and then its value or None


class _Scrape(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return [*self._families, *ProcessCollector(registry=None).collect()]


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    replicas, overview = part(request, Partitions), await part(request, GroupCoordinator).overview()
    scrape = _Scrape(
        [
            *_broker(part(request, BrokerIdentity), part(request, ConnectionPool), replicas),
            *_requests(part(request, Traffic)),
            *_security(part(request, SecurityStatus)),
            *_throttling(part(request, Quotas).throttling),
            *_logs(replicas),
            *_cleanup(part(request, Cleanup), replicas, part(request, Clock).real_ms()),
            *_groups([views.group(replicas, each) for each in overview]),
        ]
    )
    body = await part(request, Workers).run(lambda: generate_latest(scrape))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})


def _family(name: str, doc: str, labels: str, rows: Rows) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"cordwood_{name}", doc, labels=labels.split())
    for *texts, value in rows:
        if isinstance(value, int | float):
            family.add_metric([str(each) for each in texts], value)
    return family


def _single(name: str, doc: str, value: float | None) -> Metric:
    return _family(name, doc, "", [(value,)])


def _histogram(name: str, doc: str, label: str, by_label: dict[str, Histogram]) -> Metric:
    family = HistogramMetricFamily(f"cordwood_{name}", doc, labels=[label])
    for text, each in by_label.items():
        bounds = [*map(str, each.bounds), "+Inf"]
        family.add_metric(
            [text], list(zip(bounds, accumulate(each.counts), strict=True)), each.total
        )
    return family


def _broker(
    broker: BrokerIdentity, connections: ConnectionPool, replicas: Partitions
) -> Iterator[Metric]:
    identity = [(__version__, broker.node_id, broker.cluster_id, 1)]
    yield _family("info", "Which broker this is.", "version node_id cluster_id", identity)
    yield _single("connections", "Open Kafka connections.", len(connections))
    volumes = replicas.volumes
    free = [(each.directory.path, each.free_bytes()) for each in volumes]
    yield _family("disk_free_bytes", "Free space under a data directory.", "directory", free)
    full = [(each.directory.path, each.full) for each in volumes]
    yield _family("disk_full", "1 while writes are refused for lack of space.", "directory", full)
    writers = {volume.directory.path: each for volume, each in replicas.writers.items()}
    seconds = {path: each.sync_seconds for path, each in writers.items()}
    yield _histogram("sync_duration_seconds", "Time that a sync takes.", "directory", seconds)
    batches = {path: each.batches_per_sync for path, each in writers.items()}
    yield _histogram("sync_batches", "Record batches that share one sync.", "directory", batches)


def _requests(by_key: Traffic) -> Iterator[Metric]:
    traffic = {key.name.title().replace("_", ""): each for key, each in by_key.items()}
    seconds = {api: each.seconds for api, each in traffic.items()}
    yield _histogram("request_duration_seconds", "Time to answer, waits included.", "api", seconds)
    counts = [(api, sum(each.counts)) for api, each in seconds.items()]
    yield _family("requests_total", "Requests answered.", "api", counts)
    received = [(api, each.bytes_in) for api, each in traffic.items()]
    yield _family("request_bytes_total", "Bytes of requests.", "api", received)
    sent = [(api, each.bytes_out) for api, each in traffic.items()]
    yield _family("response_bytes_total", "Bytes of responses.", "api", sent)


def _security(status: SecurityStatus) -> Iterator[Metric]:
    logins = ((*key, count) for key, count in status.failed_logins.items())
    yield _family("failed_logins_total", "Logins that failed.", "listener mechanism", logins)
    refusals = ((kind.name, op.name, count) for (kind, op), count in status.refusals.items())
    yield _family("acl_refusals_total", "Refusals by the ACLs.", "resource operation", refusals)
    ends = ((name, each.ends.timestamp()) for name, each in status.certificates.items())
    doc = "When the first certificate of a key store expires."
    yield _family("certificate_expiry_timestamp_seconds", doc, "listener", ends)


def _throttling(counted: Throttling) -> Iterator[Metric]:
    times, seconds = counted.times.items(), counted.seconds.items()
    yield _family("throttled_total", "Times that a quota held something back.", "quota", times)
    yield _family("throttled_seconds_total", "The waits that it imposed.", "quota", seconds)


def _logs(replicas: Partitions) -> Iterator[Metric]:
    partitions, labels = list(replicas.all()), "topic partition"
    for name, doc, attribute in (
        ("log_size_bytes", "The size of a replica's segments.", "size"),
        ("log_start_offset", "The first offset that can be read.", "start_offset"),
        ("log_high_watermark", "The first offset that is not committed.", "high_watermark"),
        ("log_end_offset", "The next offset to be written.", "end_offset"),
    ):
        yield _family(name, doc, labels, ((*p.key, getattr(p.log, attribute)) for p in partitions))
    segments = ((*p.key, len(p.log.segments)) for p in partitions)
    yield _family("log_segments", "A replica's segments.", labels, segments)
    offline = sum(not p.online for p in partitions) + len(replicas.missing) + len(replicas.failures)
    yield _single("offline_partitions", "Replicas that a disk error has stopped.", offline)
    damaged = damaged_partitions(replicas)
    yield _single("damaged_partitions", "Replicas with damage or an unaccepted loss.", damaged)
    short = sum(p.leading and len(p.state.in_sync) < len(p.state.replicas) for p in partitions)
    yield _single("under_replicated_partitions", "Led here, with a replica out of sync.", short)
    lags = (
        (*p.key, replica, max(p.log.end_offset - progress.end_offset, 0))
        for p in partitions
        if p.followers
        for replica, progress in p.followers.progress.items()
        if progress.end_offset >= 0
    )
    yield _family("replica_lag", "Offsets that a follower lacks.", f"{labels} broker", lags)


def _cleanup(cleanup: Cleanup, replicas: Partitions, now_ms: int) -> Iterator[Metric]:
    facts = cleanup.statistics()
    ratios = (
        (*p.key, facts.dirty_ratios.get(p.name, 0)) for p in replicas.all() if p.log.config.compact
    )
    yield _family("log_dirty_ratio", "As the cleaner last found it.", "topic partition", ratios)
    # Stamping tombstones can add a few bytes.
    reclaimed = ((cause, max(size, 0)) for cause, size in facts.reclaimed_bytes.items())
    yield _family("reclaimed_bytes_total", "Bytes that cleanup has removed.", "cause", reclaimed)
    yield _single("deleted_files_bytes", "In files that wait to be unlinked.", facts.deleted_bytes)
    held = (
        (*p.key, facts.held_bytes.get(p.name, 0))
        for p in replicas.all()
        if p.log.config.retention_groups
    )
    doc = "What retention would have deleted, but for the groups that it follows."
    yield _family("retention_held_bytes", doc, "topic partition", held)
    unread = (
        (topic, group, count)
        for topic, groups in facts.unread_records.items()
        for group, count in groups.items()
    )
    doc = "Records that retention deleted before an active group had read them."
    yield _family("unread_records_deleted_total", doc, "topic group", unread)
    yield _single("cleaner_rounds_total", "Rounds of compaction.", facts.rounds)
    for name, doc, ms in (
        ("cleaner_seconds_since_check", "Since the cleaner looked for work.", facts.last_check_ms),
        ("cleaner_seconds_since_round", "Since a round ended.", facts.last_round_ms),
    ):
        yield _single(name, doc, None if ms is None else (now_ms - ms) / 1000)
    yield _single("cleanup_paused", "1 while cleanup is paused.", facts.paused is not None)
    failed = len(facts.uncleanable)
    yield _single("uncleanable_partitions", "Replicas whose last round failed.", failed)


def _groups(groups: list[views.View]) -> Iterator[Metric]:
    members = ((group["id"], len(group["members"])) for group in groups)
    yield _family("group_members", "A group's members.", "group", members)
    for field, doc in (
        ("offset", "A group's committed offset."),
        ("lag", "From the committed offset to the high watermark, where this broker leads."),
    ):
        rows = (
            (group["id"], each["topic"], each["partition"], each[field])
            for group in groups
            for each in group["offsets"]
        )
        yield _family(f"group_{field}", doc, "group topic partition", rows)
