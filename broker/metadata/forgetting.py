"""Takes a broker that has left for good off the cluster's list of members."""

import structlog

from broker.metadata.brokers import MEMBERS, REGISTRATIONS
from broker.metadata.image import Image
from broker.metadata.reports import CLEANED, POSITIONS
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from protocol.errors import ErrorCode, KafkaError

log = structlog.get_logger()


async def forget_broker(metadata: Metadata, node_id: int) -> None:
    """Raises KafkaError. Its count of copies and the deletions that it missed stay on record.

    So if it is started again after all, it joins anew, and does not take etcd for a restored one.
    """

    def decide(image: Image) -> Changes:
        if node_id not in image.members:
            message = f"Broker ID {node_id} is not currently registered"
            raise KafkaError(ErrorCode.BROKER_ID_NOT_REGISTERED, message)
        if node_id in image.brokers or node_id == image.config.settings.node_id:
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"Broker {node_id} is running.")
        for topic in image.topics.values():
            if any(node_id in state.replicas for state in topic.partitions):
                message = f"Broker {node_id} still has replicas of {topic.name}."
                raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        return {table.key(node_id): None for table in (MEMBERS, POSITIONS, CLEANED)}

    await metadata.change(decide, [REGISTRATIONS.key(node_id)])
    log.info("broker forgotten", broker=node_id)
