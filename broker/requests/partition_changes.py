"""Applies a request's changes to partitions' leaders or replicas, with a result for each."""

from collections.abc import Callable, Collection

from broker.metadata.leadership import Conditions
from broker.metadata.partition_updates import update_partitions
from broker.metadata.topics import PartitionState, Topic, unknown_topic
from broker.requests.context import Call
from protocol.errors import KafkaError

Change = Callable[[Topic, int, Conditions], PartitionState]


async def change_partitions(
    call: Call, name: str, indexes: Collection[int], change: Change
) -> dict[int, KafkaError | None]:
    """Apply `change`, which may refuse, to some of a topic's partitions. Returns the refusals."""
    refusals: dict[int, KafkaError | None] = dict.fromkeys(indexes, unknown_topic())

    def attempt(topic: Topic, index: int, conditions: Conditions) -> PartitionState:
        if index in refusals:
            try:
                refusals[index] = None
                return change(topic, index, conditions)
            except KafkaError as refusal:
                refusals[index] = refusal
        return topic.partitions[index]

    try:
        await update_partitions(call.parts.metadata, [name], attempt)
    except KafkaError as error:
        return dict.fromkeys(indexes, error)
    return refusals
