"""Keeps two brokers' share groups in step, although Kafka does much of their work afterwards."""

from msgspec.structs import replace

from harness.share import configure_group
from harness.waiting import wait_until
from protocol.api_keys import ApiKey

MEMBER = "member"
PARTITIONS = 2  # of an episode's topics
CURRENT_EPOCH = 1000  # stands for the epoch that each broker last gave the member
IN_A_SESSION = (ApiKey.SHARE_FETCH, ApiKey.SHARE_ACKNOWLEDGE)
# From half the limit on, each broker has its own way to deliver fewer records at once.
SETTINGS = {"share.auto.offset.reset": "earliest", "share.delivery.count.limit": 25}


class Sharing:
    """One broker's side of an episode."""

    def __init__(self, broker, world):
        self.connection = broker.connect()  # a share session lasts as long as this does
        self._epochs = {}
        for group in world.share_groups:
            configure_group(self.connection, group, SETTINGS)

    def own(self, request):
        if (
            request.API_KEY is ApiKey.SHARE_GROUP_HEARTBEAT
            and request.member_epoch == CURRENT_EPOCH
        ):
            return replace(request, member_epoch=self._epochs.get(request.group_id, 1))
        return request

    def await_assignment(self, heartbeat, reply):
        """Kafka assigns a partition only in a heartbeat after the one that brought it in."""

        def is_assigned():
            nonlocal reply
            reply = self.connection.call(replace(heartbeat, member_epoch=reply.member_epoch))
            self._epochs[heartbeat.group_id] = reply.member_epoch
            topics = reply.assignment.topic_partitions if reply.assignment else []
            return topics and len(topics[0].partitions) == PARTITIONS

        wait_until(is_assigned, "an assignment")


def acquired_in(reply):
    return {
        offset
        for topic in getattr(reply, "responses", ())
        for partition in topic.partitions
        for each in getattr(partition, "acquired_records", ())
        for offset in range(each.first_offset, each.last_offset + 1)
    }
