"""A cluster of one, whose metadata is a SQLite file beside its logs."""

from collections.abc import Mapping

import structlog
from msgspec.structs import replace

from broker.config.loading import StaticConfig
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.metadata.brokers import Address
from broker.metadata.copies import COPY_FILE
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.sqlite import SqliteStore
from broker.metadata.store import Changes, StoreUnavailable
from broker.metadata.topics import TOPICS
from broker.replicas.data_directories import DataDirectories
from broker.replicas.ends import Ends
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers
from broker.services import Services
from protocol.errors import KafkaError
from protocol.uuids import random_uuid, uuid_to_text
from storage.fs.folder import File

log = structlog.get_logger()


class Standalone:
    """A `Membership`."""

    def __init__(self, static: StaticConfig, directories: DataDirectories, workers: Workers):
        self._static = static
        self._directories = directories
        self._workers = workers
        self._store = SqliteStore(directories.metadata_path, directories.files)

    async def prepare(self) -> tuple[Metadata, str]:
        directories, settings = self._directories, self._static.settings
        if not directories.metadata_path.exists():
            if any(File(folder, COPY_FILE).exists() for folder in directories.folders):
                raise StartupError(
                    f"{directories.metadata_path.parent} belongs to a cluster, whose metadata is "
                    "in etcd: set cordwood.etcd.endpoints"
                )
            directories.refuse_strays(None)
        try:
            metadata = Metadata(self._static, self._store, await self._store.list(""))
        except StoreUnavailable as error:
            raise StartupError(f"Cannot read the metadata in {error}") from None
        directories.refuse_strays(metadata.image)
        self._workers.spawn_vital(metadata.follow())
        if not directories.were_clean:
            await self._raise_epochs(metadata)
        new_id = settings.cordwood_cluster_id or uuid_to_text(random_uuid())
        return metadata, directories.cluster_id or new_id

    def transactions(self, services: Services) -> TransactionCoordinator:
        return TransactionCoordinator(services)

    def ask_peer(self) -> None:
        """It has none."""

    def ends(self, services: Services) -> Ends:
        return Ends(services.partitions, services.workers)

    def holds_lease(self) -> bool:
        return True

    async def enter(self, services: Services, addresses: Mapping[str, Address]) -> None:
        """There is nobody to tell."""

    async def leave(self) -> None:
        """Nor is there anybody to hand over to."""

    async def close(self) -> None:
        await self._store.close()

    async def _raise_epochs(self, metadata: Metadata) -> None:
        """A power cut may have taken records that consumers have seen. The epoch tells them."""
        try:
            await metadata.change(_with_next_epochs)
        except KafkaError:
            log.error("leader epochs not raised after an unclean stop")


def _with_next_epochs(image: Image) -> Changes:
    changes: dict[str, bytes | None] = {}
    for topic in image.topics.values():
        states = tuple(replace(s, leader_epoch=s.leader_epoch + 1) for s in topic.partitions)
        changes |= TOPICS.put(topic.name, replace(topic, partitions=states))
    return changes
