"""Kafka's keys that have no effect here. They are accepted, and checked as Kafka checks them."""

from broker.config.kinds import KIB, Boolean, Int, Kind, Long, Pattern, Text
from broker.config.topic_keys import TOPIC_KEYS

_LIVE: list[tuple[Kind, str]] = [
    (
        Int(1),
        """background.threads num.io.threads num.network.threads num.replica.fetchers
        remote.fetch.max.wait.ms remote.log.reader.threads
        remote.log.manager.copier.thread.pool.size remote.log.manager.expiration.thread.pool.size
        remote.log.manager.follower.thread.pool.size""",
    ),
    (
        Int(0),
        """max.connection.creation.rate group.consumer.assignment.interval.ms
        group.share.assignment.interval.ms group.streams.assignment.interval.ms""",
    ),
    (
        Int(512 * KIB),
        "group.coordinator.cached.buffer.max.bytes share.coordinator.cached.buffer.max.bytes",
    ),
    (
        Long(1),
        """remote.list.offsets.request.timeout.ms remote.log.index.file.cache.total.size.bytes
        remote.log.manager.copy.max.bytes.per.second
        remote.log.manager.fetch.max.bytes.per.second""",
    ),
    (Long(0), "replica.alter.log.dirs.io.max.bytes.per.second"),
    (Long(-1), "log.remote.copy.lag.bytes log.remote.copy.lag.ms"),
    (Long(-2), "log.local.retention.bytes log.local.retention.ms"),
    (
        Boolean(),
        """follower.fetch.last.tiered.offset.enable
        group.consumer.assignor.offload.enable group.share.assignor.offload.enable
        group.streams.assignor.offload.enable transaction.partition.verification.enable""",
    ),
    (
        Pattern(r"([^,]+:\s*\d+\s*(,|$))*", "a list of host:count with commas"),
        "max.connections.per.ip.overrides",
    ),
    (Text(), "cordoned.log.dirs metric.reporters"),
]
# Kafka reads these, and the other keys of these families, only as it starts.
_READ_ONLY = """
    add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms
    alter.log.dirs.replication.quota.window.num alter.log.dirs.replication.quota.window.size.seconds
    broker.heartbeat.interval.ms client.quota.callback.class controlled.shutdown.enable
    controller.performance.always.log.threshold.ms controller.performance.sample.period.ms
    controller.socket.timeout.ms
    delete.records.purgatory.purge.interval.requests early.start.listeners
    fetch.purgatory.purge.interval.requests group.consumer.max.assignment.interval.ms
    group.consumer.min.assignment.interval.ms group.consumer.regex.refresh.interval.ms
    group.coordinator.append.linger.ms group.coordinator.background.threads
    group.coordinator.rebalance.protocols group.coordinator.threads
    initial.broker.registration.timeout.ms log.dir.failure.timeout.ms
    max.request.partition.size.limit num.replica.alter.log.dirs.threads offsets.commit.timeout.ms
    offsets.load.buffer.size offsets.topic.compression.codec process.roles
    producer.purgatory.purge.interval.requests queued.max.requests
    replica.fetch.backoff.ms replica.fetch.min.bytes
    replica.selector.class replica.socket.receive.buffer.bytes replica.socket.timeout.ms
    request.timeout.ms
    server.max.startup.time.ms socket.connection.setup.timeout.max.ms
    socket.connection.setup.timeout.ms telemetry.max.bytes
    transaction.abort.timed.out.transaction.cleanup.interval.ms
    transaction.state.log.load.buffer.size transaction.two.phase.commit.enable
    unclean.leader.election.interval.ms unstable.api.versions.enable
    unstable.feature.versions.enable
"""
_READ_ONLY_FAMILIES = """
    controller.quorum. group.share. group.streams. kafka.metrics. metadata. metrics. remote.log.
    share.
"""
# Kafka 4 does not know these: they are from older versions, clients, plug-ins and other vendors.
_OTHER = """
    advertised.host.name advertised.port auto.include.jmx.reporter broker.id.generation.enable
    control.plane.listener.name controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms
    group.coordinator.new.enable host.name inter.broker.protocol.version
    leader.imbalance.per.broker.percentage log.message.downconversion.enable
    log.message.format.version log.message.timestamp.difference.max.ms max.partition.fetch.bytes
    max.request.size offsets.commit.required.acks port reserved.broker.max.id
"""
_OTHER_FAMILIES = """
    config.providers confluent. errors.deadletterqueue. log.local. log.remote. log4j. remote.
    rlmm.config. rsm.config. zookeeper.
"""

LIVE_KINDS = {key: kind for kind, keys in _LIVE for key in keys.split()}
_READ_ONLY_KEYS = frozenset(_READ_ONLY.split())
INERT_KEYS = _READ_ONLY_KEYS.union(
    LIVE_KINDS, _OTHER.split(), (key for key, each in TOPIC_KEYS.items() if not each.defaults)
)


def is_inert(key: str) -> bool:
    return key in INERT_KEYS or key.startswith(
        tuple((_READ_ONLY_FAMILIES + _OTHER_FAMILIES).split())
    )


def is_read_only(key: str) -> bool:
    in_family = key.startswith(tuple(_READ_ONLY_FAMILIES.split()))
    return key in _READ_ONLY_KEYS or (in_family and key not in INERT_KEYS)
