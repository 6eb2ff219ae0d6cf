"""A broker's life: the order in which its parts start, and stop again."""

import asyncio
import gc
import resource
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

import structlog
import uvloop

from broker.admin.listener import AdminListener
from broker.cleanup.cleanup import Cleanup
from broker.client.connection import AskPeer
from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.share.coordinator import ShareCoordinator
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.damage import health as damage_health
from broker.damage.repairs import Repairs
from broker.damage.scrub import Scrub
from broker.metadata.brokers import Address, BrokerIdentity
from broker.metadata.controller import Controller, NewTopic
from broker.metadata.service import Metadata
from broker.network.pool import ConnectionPool
from broker.quotas.switch import Quotas
from broker.registry.switch import Schemas
from broker.replicas import data_directories
from broker.replicas import health as replica_health
from broker.replicas.data_directories import DataDirectories
from broker.replicas.ends import Ends
from broker.replicas.fetch_sessions import FetchSessions
from broker.replicas.housekeeping import RETRY_MS, Housekeeping
from broker.replicas.manager import Partitions
from broker.requests.any_broker import AnyBroker
from broker.requests.dispatch import Dispatcher
from broker.requests.group_offsets import GroupOffsets
from broker.requests.interception import Interception
from broker.requests.listeners import Listeners
from broker.requests.parts import HandlerParts
from broker.runtime.errors import StartupError
from broker.runtime.extras import require_extra
from broker.runtime.health import Health
from broker.runtime.metrics import Metrics
from broker.runtime.traffic import Traffic
from broker.runtime.workers import Workers
from broker.security.access import Authorizer
from broker.security.status import WARNING_INTERVAL_MS, SecurityStatus
from broker.services import Services
from broker.standalone import Standalone
from cordwood import __version__
from protocol import codec
from protocol.errors import ErrorCode, KafkaError
from protocol.records import kernel
from storage.clock import Clock
from storage.fs import platform

if TYPE_CHECKING:
    from broker.bucket.backup import Backup
    from broker.registry.listener import RegistryListener

log = structlog.get_logger()

# While a thread runs Python, each system call on the loop can wait this long for the GIL.
SWITCH_INTERVAL_SECONDS = 0.0002
MAX_DESCRIPTORS = 1 << 20
# New objects between two collections. The default is fewer than the requests in flight hold.
GC_THRESHOLD = 10_000


class Membership(Protocol):
    """How a broker belongs to its cluster, which may be a cluster of one."""

    async def prepare(self) -> tuple[Metadata, str]:
        """The metadata, kept current, and the cluster's id. No log is open yet."""

    def transactions(self, services: Services) -> TransactionCoordinator: ...

    def ends(self, services: Services) -> Ends: ...

    def ask_peer(self) -> AskPeer | None:
        """How to call the other brokers, if there can be any."""

    def holds_lease(self) -> bool:
        """If not, its partitions may have other leaders without its knowing."""

    async def enter(self, services: Services, addresses: Mapping[str, Address]) -> None:
        """The broker is serving."""

    async def leave(self) -> None:
        """It is about to stop serving."""

    async def close(self) -> None: ...


def run(static: StaticConfig, load: Callable[[], StaticConfig]) -> None:
    """Serve until SIGTERM or SIGINT. SIGHUP reads the settings with `load`. Raises StartupError."""
    _raise_descriptor_limit()
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    if not (kernel.COMPILED and codec.COMPILED):
        log.warning("the kernel is not compiled; install a C compiler and reinstall for speed")
    uvloop.run(_serve(static, Reloader(static, load)))


async def _serve(static: StaticConfig, reloader: Reloader) -> None:
    workers = Workers()
    async with AsyncExitStack() as stack:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.request)
        await _start(static, reloader, workers, stack)
        await stopping.wait()
        log.info("stopping")
    log.info("stopped")
    if workers.failed:
        raise SystemExit(1)


async def _start(
    static: StaticConfig, reloader: Reloader, workers: Workers, stack: AsyncExitStack
) -> None:
    settings, clock, security = static.settings, Clock(), SecurityStatus()
    listeners = Listeners(static, reloader, security)
    admin = AdminListener(static, reloader, security)
    registry = _registry_listener(static, listeners)
    if settings.cordwood_bucket_url:
        require_extra("bucket", "cordwood.bucket.url")
        platform.share_heap()  # many threads handle its large buffers
    directories = stack.enter_context(data_directories.claim(settings, clock))
    membership = _membership(static, directories, workers, reloader)
    stack.push_async_callback(membership.close)
    stack.push_async_callback(workers.stop)
    metadata, cluster_id = await membership.prepare()

    partitions = await _open_partitions(directories, metadata, cluster_id, workers)
    stack.push_async_callback(_close_partitions, partitions)
    controller, quotas = Controller(metadata), Quotas(metadata)
    services = Services(clock, workers, metadata, controller, partitions, quotas)
    stack.push_async_callback(workers.cancel_tasks)
    groups, transactions = GroupCoordinator(services), membership.transactions(services)
    shares = ShareCoordinator(services, groups, membership.ask_peer())
    cleanup = Cleanup(services)
    cleanup.transaction_name = transactions.name_of
    backup = _backup(services, transactions, cleanup, cluster_id)
    await cleanup.start()
    stack.push_async_callback(cleanup.close)
    if backup:
        stack.push_async_callback(backup.close)
    _start_coordinators(groups, shares, transactions, services, stack)
    Housekeeping(metadata, partitions, workers, directories.open_files).start()

    parts = HandlerParts(
        cluster_id=cluster_id,
        node_id=settings.node_id,
        clock=clock,
        workers=workers,
        metadata=metadata,
        controller=controller,
        partitions=partitions,
        fetch_sessions=FetchSessions(),
        schemas=Schemas(services, membership.ask_peer(), membership.holds_lease),
        groups=groups,
        shares=shares,
        transactions=transactions,
        authorizer=_authorizer(metadata, security),
        quotas=quotas,
        health=services.health,
    )
    any_broker = AnyBroker(parts, membership.ask_peer())
    cleanup.learn_positions_from(GroupOffsets(any_broker, groups))
    connections, traffic, interception = ConnectionPool(workers), Traffic(), Interception()
    dispatcher_for = partial(Dispatcher, parts, traffic, interception)
    await listeners.start(
        connections, dispatcher_for, metadata, quotas, directories.open_files.limit
    )
    workers.spawn(connections.close_idle())
    stack.push_async_callback(listeners.close)
    stack.callback(shares.prepare_to_stop)
    await membership.enter(services, listeners.advertised if metadata.image.clustered else {})
    stack.push_async_callback(membership.leave)
    await _create_initial_topics(metadata, controller)
    if backup:
        backup.start()
    repairs = Repairs(partitions, transactions, workers)
    repairs.start()
    scrub = Scrub(partitions, repairs, metadata, workers, clock)
    scrub.start()
    services.health.checks += (
        partial(damage_health.reasons, partitions),
        partial(replica_health.reasons, metadata, partitions),
        security.reasons,
    )

    for_routes = {
        BrokerIdentity: BrokerIdentity(cluster_id, settings.node_id),
        Clock: clock,
        Workers: workers,
        Metadata: metadata,
        Controller: controller,
        Partitions: partitions,
        GroupCoordinator: groups,
        ShareCoordinator: shares,
        TransactionCoordinator: transactions,
        Cleanup: cleanup,
        Repairs: repairs,
        Scrub: scrub,
        Schemas: parts.schemas,
        ConnectionPool: connections,
        Traffic: traffic,
        AnyBroker: any_broker,
        SecurityStatus: security,
        Quotas: quotas,
        Health: services.health,
        Metrics: services.metrics,
        Ends: membership.ends(services),
    }
    if backup:
        for_routes[type(backup.status)] = backup.status
    if settings.cordwood_testing:
        for_routes |= {
            FetchSessions: parts.fetch_sessions,
            Interception: interception,
        }
    await admin.start(workers, for_routes)
    stack.push_async_callback(admin.close)
    if registry:
        registry.start(parts.schemas, parts.authorizer, workers)
        stack.push_async_callback(registry.close)
    reloader.start(workers)
    workers.repeat("certificate expiry", security.warn_of_expiry, WARNING_INTERVAL_MS)
    gc.freeze()  # what exists now stays, so no collection need walk it again
    gc.set_threshold(GC_THRESHOLD)
    gc.enable()
    log.info(
        "ready",
        version=__version__,
        listeners=listeners.urls,
        admin=admin.url,
        **({"registry": registry.url} if registry else {}),
        node_id=settings.node_id,
        cluster_id=cluster_id,
    )


def _membership(
    static: StaticConfig, directories: DataDirectories, workers: Workers, reloader: Reloader
) -> Membership:
    if not static.settings.cordwood_etcd_endpoints:
        return Standalone(static, directories, workers)
    from broker.cluster.membership import Clustered

    return Clustered(static, directories, workers, reloader)


def _registry_listener(static: StaticConfig, listeners: Listeners) -> "RegistryListener | None":
    if not (settings := static.settings).cordwood_registry_listener:
        return None
    from broker.registry.listener import RegistryListener

    return RegistryListener(
        settings, listeners.guard_like(settings.cordwood_registry_security_listener)
    )


def _backup(
    services: Services, transactions: TransactionCoordinator, cleanup: Cleanup, cluster_id: str
) -> "Backup | None":
    if not services.metadata.image.config.settings.cordwood_bucket_url:
        if tiered := [each.name for each in services.partitions.all() if each.log.has_tiered]:
            raise StartupError(f"{tiered[0]} has segments in a bucket: set cordwood.bucket.url")
        return None
    from broker.bucket.building import build_backup

    return build_backup(services, transactions, cleanup, cluster_id)


async def _open_partitions(
    directories: DataDirectories, metadata: Metadata, cluster_id: str, workers: Workers
) -> Partitions:
    volumes, found = directories.open(cluster_id, metadata.image.config.settings.node_id)
    partitions = Partitions(metadata.image, volumes, found, workers)
    for volume in volumes:
        partitions.erase(volume.directory.leftovers())
        volume.check()
    await metadata.subscribe(partitions.prepare, partitions.apply)
    await partitions.sync_recovered()
    return partitions


async def _close_partitions(partitions: Partitions) -> None:
    try:
        await partitions.close()
    except (KafkaError, OSError) as error:
        log.error("not stopped cleanly; the next start will check the logs", cause=str(error))


def _start_coordinators(
    groups: GroupCoordinator,
    shares: ShareCoordinator,
    transactions: TransactionCoordinator,
    services: Services,
    stack: AsyncExitStack,
) -> None:
    workers, settings = services.workers, services.metadata.image.config.settings
    for coordinator in (groups, shares, transactions):
        workers.spawn(coordinator.start())
        stack.callback(coordinator.close)
        workers.repeat("repair", coordinator.shards, RETRY_MS)  # loads any that an election left
    workers.repeat("group expiry", groups.sweep, settings.offsets_retention_check_interval_ms)
    workers.repeat("share expiry", shares.sweep, settings.offsets_retention_check_interval_ms)
    transactions_ms = settings.transaction_remove_expired_transaction_cleanup_interval_ms
    workers.repeat("transaction expiry", transactions.sweep, transactions_ms)


def _authorizer(metadata: Metadata, status: SecurityStatus) -> Authorizer | None:
    if not metadata.image.config.settings.authorizer_class_name:
        return None
    from broker.security.authorizer import AclAuthorizer

    return AclAuthorizer.following(metadata, status)


async def _create_initial_topics(metadata: Metadata, controller: Controller) -> None:
    for topic in metadata.image.config.settings.cordwood_create_topics:
        try:
            await controller.create_topic(
                NewTopic(topic.name, topic.partitions, topic.replicas, topic.config)
            )
        except KafkaError as error:
            if error.code == ErrorCode.INVALID_REPLICATION_FACTOR and metadata.image.clustered:
                log.info("topic left to a broker that joins later", topic=topic.name)
            elif error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
                message = f"cordwood.create.topics: cannot create {topic.name}: {error.message}"
                raise StartupError(message) from None


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, and then refuses more than 10,240.
    for wanted in (MAX_DESCRIPTORS, hard, 10_240):
        with suppress(ValueError, OSError):
            if soft < wanted <= MAX_DESCRIPTORS:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return
