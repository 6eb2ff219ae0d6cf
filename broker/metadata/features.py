"""Feature levels, by which clients learn that every broker speaks a newer protocol.

A level is not set by hand. It is in force once all members of the cluster support it, also those
that are stopped, since they may come back as they were.
"""

from broker.metadata.image import Image
from protocol.errors import ErrorCode, KafkaError

SHARE_VERSION = "share.version"
TRANSACTION_VERSION = "transaction.version"

# The highest level of each feature that this release supports. Level 0 means off.
SUPPORTED = {
    SHARE_VERSION: 2,
    TRANSACTION_VERSION: 2,
}


def level_of(image: Image, node_id: int, feature: str) -> int:
    """What that broker supported when it last ran."""
    if node_id == image.config.settings.node_id:
        return SUPPORTED[feature]
    member = image.members.get(node_id)
    return member.features.get(feature, 0) if member else 0


def level_in_force(image: Image, feature: str) -> int:
    return min(level_of(image, node_id, feature) for node_id in image.members)


def require_share_groups(image: Image) -> None:
    """Before one is made: an older broker could not read its records."""
    if not level_in_force(image, SHARE_VERSION):
        message = "Share groups start to work when every broker has been upgraded."
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION, message)
