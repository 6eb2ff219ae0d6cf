"""Kafka's keys that cordwood does not declare: the harmless ones, and those it must not ignore."""

import re

from broker.config.topic_keys import TOPIC_KEYS

_INERT_FAMILIES = """
    confluent. controller.quorum. errors.deadletterqueue. group.share. group.streams.
    kafka.metrics. log.local. log.remote. log4j. metadata. metrics. remote. rlmm.config.
    rsm.config. share. zookeeper.
"""
_INERT_KEYS = """
    add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms
    advertised.host.name advertised.port alter.log.dirs.replication.quota.window.num
    alter.log.dirs.replication.quota.window.size.seconds auto.include.jmx.reporter
    background.threads broker.heartbeat.interval.ms broker.id.generation.enable
    client.quota.callback.class
    control.plane.listener.name controlled.shutdown.enable controlled.shutdown.max.retries
    controlled.shutdown.retry.backoff.ms controller.quota.window.num
    controller.quota.window.size.seconds controller.socket.timeout.ms cordoned.log.dirs
    delete.records.purgatory.purge.interval.requests early.start.listeners
    fetch.purgatory.purge.interval.requests follower.fetch.last.tiered.offset.enable
    group.consumer.assignment.interval.ms group.consumer.max.assignment.interval.ms
    group.consumer.min.assignment.interval.ms group.coordinator.append.linger.ms
    group.coordinator.background.threads group.coordinator.cached.buffer.max.bytes
    group.coordinator.new.enable group.coordinator.threads host.name
    initial.broker.registration.timeout.ms inter.broker.protocol.version
    leader.imbalance.per.broker.percentage log.dir.failure.timeout.ms
    log.message.downconversion.enable log.message.format.version
    log.message.timestamp.difference.max.ms max.connection.creation.rate
    max.connections.per.ip.overrides max.request.partition.size.limit metric.reporters
    num.io.threads num.network.threads num.replica.alter.log.dirs.threads num.replica.fetchers
    offsets.commit.required.acks offsets.load.buffer.size offsets.topic.compression.codec port
    process.roles producer.purgatory.purge.interval.requests queued.max.requests
    quota.window.num quota.window.size.seconds replica.fetch.backoff.ms replica.fetch.min.bytes
    replica.selector.class replica.socket.receive.buffer.bytes replica.socket.timeout.ms
    replication.quota.window.num replication.quota.window.size.seconds request.timeout.ms
    reserved.broker.max.id socket.connection.setup.timeout.max.ms
    socket.connection.setup.timeout.ms telemetry.max.bytes
    transaction.state.log.load.buffer.size transaction.two.phase.commit.enable
    unstable.api.versions.enable unstable.feature.versions.enable
    group.consumer.max.heartbeat.interval.ms group.consumer.max.session.timeout.ms
    group.consumer.min.heartbeat.interval.ms group.consumer.min.session.timeout.ms
    group.consumer.assignor.offload.enable group.coordinator.rebalance.protocols
    offsets.commit.timeout.ms
    transaction.abort.timed.out.transaction.cleanup.interval.ms
    transaction.partition.verification.enable
    follower.replication.throttled.rate leader.replication.throttled.rate
    replica.alter.log.dirs.io.max.bytes.per.second max.partition.fetch.bytes max.request.size
"""
INERT_FAMILIES = tuple(_INERT_FAMILIES.split())
INERT_KEYS = frozenset(_INERT_KEYS.split()).union(
    key for key, topic_key in TOPIC_KEYS.items() if not topic_key.defaults
)

_SECURITY = (
    r"(ssl|sasl|authorizer|principal\.builder|delegation\.token|security|listener\.name)\..*"
    r"|.*\.policy\.class\.name|connections\.max\.reauth\.ms|config\.providers"
    # What other images' scripts turn into security settings.
    r"|java\.security\..*|tls\..*|client\.(users|passwords)|inter\.broker\.(user|password)"
    r"|certificate\.password"
)
# With these values, a security key asks for nothing that cordwood does not do anyway.
_HARMLESS = {
    "connections.max.reauth.ms": "0",
    "principal.builder.class": r".*\.DefaultKafkaPrincipalBuilder",
    "sasl.mechanism.controller.protocol": ".*",
    "sasl.kerberos.service.name": ".*",  # Kerberos itself is refused where it is enabled
    "ssl.keymanager.algorithm": "SunX509|PKIX",
    "ssl.protocol": r"TLS(v1\.[23])?",
    "ssl.trustmanager.algorithm": "SunX509|PKIX",
}


def is_inert(key: str) -> bool:
    return key in INERT_KEYS or key.startswith(INERT_FAMILIES)


def is_about_security(key: str) -> bool:
    return bool(re.fullmatch(_SECURITY, key))


def is_harmless(key: str, text: str) -> bool:
    """For a key about security. An empty value asks for nothing."""
    return not text.strip() or bool(re.fullmatch(_HARMLESS.get(key, ""), text.strip()))
