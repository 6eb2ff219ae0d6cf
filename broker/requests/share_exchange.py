"""What ShareFetch and ShareAcknowledge have in common: the session, and acknowledgements."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from broker.coordinators.groups.share.heartbeat import check_member_id
from broker.coordinators.share.in_flight import Acknowledgement, AcknowledgeType
from broker.coordinators.share.machine import ShareKey
from broker.coordinators.share.partition import SharePartition
from broker.coordinators.share.sessions import OPENING_EPOCH, ShareSession
from broker.replicas.partition import Partition
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.share_acknowledge import (
    AcknowledgementBatch,
    LeaderIdAndEpoch,
    NodeEndpoint,
    ShareAcknowledgeRequest,
)
from protocol.messages.share_fetch import ShareFetchRequest

_MOVED = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)


class ShareExchange:
    def __init__(self, request: ShareFetchRequest | ShareAcknowledgeRequest, call: Call) -> None:
        """Raises KafkaError."""
        if request.group_id is None:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "The group id is missing.")
        call.require(Operation.READ, Resource.GROUP, request.group_id)
        self.group_id, self.member_id = request.group_id, check_member_id(request.member_id)
        self.batches: dict[ShareKey, list[AcknowledgementBatch]] = {}  # for each that was named
        for topic in request.topics:
            for each in topic.partitions:
                key = ShareKey(self.group_id, topic.topic_id, each.partition_index)
                self.batches.setdefault(key, []).extend(each.acknowledgement_batches)
        self.endpoints: dict[int, NodeEndpoint] = {}  # of leaders it was told
        self._request = request
        self._call = call
        self._manager = call.parts.shares.partitions

    @property
    def lock_ms(self) -> int:
        config = self._call.parts.metadata.image.group_config(self.group_id)
        return int(config["share.record.lock.duration.ms"])

    def session(self) -> ShareSession:
        epoch, connection = self._request.share_session_epoch, self._call.session
        if epoch != OPENING_EPOCH:
            return self._manager.continue_session(self.group_id, self.member_id, epoch)
        if any(self.batches.values()):
            message = "The request that opens a session cannot acknowledge records."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        session = self._manager.open_session(self.group_id, self.member_id)
        close = partial(self._manager.close_session, session)
        connection.on_close.add(close)
        session.on_end = partial(connection.on_close.discard, close)
        if connection.closed:
            close()
        return session

    def lead(self, key: ShareKey) -> Partition:
        """The partition, if it is led here and the client may read it."""
        if topic := self._call.parts.metadata.image.topics_by_id.get(key.topic_id):
            self._call.require(Operation.READ, Resource.TOPIC, topic.name)
        return self._manager.lead(key)

    async def acknowledge(self) -> dict[ShareKey, KafkaError | None]:
        """Returns when they are durable."""
        results: dict[ShareKey, KafkaError | None] = {}
        changed: list[SharePartition] = []
        for key, batches in self.batches.items():
            if batches:
                try:
                    changed.append(self._apply(key, batches))
                    results[key] = None
                except KafkaError as error:
                    results[key] = error
        for each in changed:
            try:
                await each.stored(self._call.began)
            except KafkaError as error:
                results[each.key] = error
        return results

    def leader_after(self, code: int, key: ShareKey) -> LeaderIdAndEpoch | None:
        """The leader that the client should turn to."""
        image = self._call.parts.metadata.image
        topic = image.topics_by_id.get(key.topic_id)
        if code not in _MOVED or not (
            state := topic and image.partition_state(topic.name, key.partition)
        ):
            return None
        if address := self._call.addresses().get(state.leader):
            rack = image.members[state.leader].rack
            self.endpoints[state.leader] = NodeEndpoint(
                state.leader, address.host, address.port, rack
            )
        return LeaderIdAndEpoch(state.leader, state.leader_epoch)

    def _apply(self, key: ShareKey, batches: Sequence[AcknowledgementBatch]) -> SharePartition:
        acknowledgements = list(_acknowledgements(batches, self._request.is_renew_ack))
        self.lead(key)
        if not (loaded := self._manager.get(key)):
            raise KafkaError(ErrorCode.INVALID_RECORD_STATE, "The member holds no locks there.")
        loaded.acknowledge(self.member_id, acknowledgements)
        return loaded


def _acknowledgements(
    batches: Sequence[AcknowledgementBatch], may_renew: bool
) -> Iterator[Acknowledgement]:
    highest = AcknowledgeType.RENEW if may_renew else AcknowledgeType.REJECT
    offset = None
    for batch in batches:
        types, count = batch.acknowledge_types, batch.last_offset - batch.first_offset + 1
        if count < 1 or (offset is not None and batch.first_offset < offset):
            raise KafkaError(ErrorCode.INVALID_REQUEST, "Acknowledged offsets must ascend.")
        if len(types) not in (1, count) or not 0 <= min(types) <= max(types) <= highest:
            message = f"A batch needs one type from 0 to {highest:d}, or one for each offset."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        offset = batch.first_offset
        for kind, same in groupby(types):
            first, offset = offset, offset + (count if len(types) == 1 else len(list(same)))
            yield Acknowledgement(first, offset, AcknowledgeType(kind))
