"""Makes a running broker as it was at its first start."""

from broker.config.loading import StaticConfig
from broker.metadata.controller import Controller, NewTopic
from broker.metadata.image import Image
from broker.metadata.producer_ids import COUNTERS, FIRST_ID_SINCE_DELETION, note_deletion
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from broker.metadata.topics import DELETED_TOPICS, Deletion
from broker.replicas.fetch_sessions import FetchSessions
from broker.security.listener_settings import ListenerSettings
from broker.security.sasl import own_users
from broker.security.scram import new_credential
from broker.security.tables import CREDENTIALS
from protocol.uuids import uuid_to_text

# A producer id is never given twice, and a deletion stays on record until its files are gone.
_KEPT = (COUNTERS.key(""), FIRST_ID_SINCE_DELETION.key(""), DELETED_TOPICS.key(""))


async def reset(metadata: Metadata, controller: Controller, fetch_sessions: FetchSessions) -> None:
    """Groups and transactions go with their topics, and the clock's moves with their rows.

    Connections stay. An idle producer that lost its own would ask for its topics, creating them.
    """
    fetch_sessions.clear()
    users = _own_users(metadata.image.config.static)  # in one step, so that they stay logged in
    await metadata.change(lambda image: {**_emptying(image), **users})
    for topic in metadata.image.config.settings.cordwood_create_topics:
        await controller.create_topic(
            NewTopic(topic.name, topic.partitions, topic.replicas, topic.config)
        )


def _own_users(static: StaticConfig) -> Changes:
    changes: dict[str, bytes | None] = {}
    for endpoint in reversed(static.settings.endpoints):  # as at a start, the first wins
        for user in own_users(ListenerSettings(static, endpoint)) if endpoint.has_sasl else ():
            credential = new_credential(*user)
            changes |= CREDENTIALS.put(credential.row, credential)
    return changes


def _emptying(image: Image) -> Changes:
    changes: dict[str, bytes | None] = {
        key: None for key in image.stored_keys() if not key.startswith(_KEPT)
    }
    for topic in image.topics.values():
        deletion = Deletion(topic.name, tuple(image.members))
        changes |= DELETED_TOPICS.put(uuid_to_text(topic.id), deletion)
    return {**changes, **note_deletion(image, image.topics)}
