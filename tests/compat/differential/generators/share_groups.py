"""Requests about share groups. Each group has one member, which reads one partition."""

from harness.share import ACCEPT, GAP, REJECT, RELEASE, RENEW
from protocol.messages import share_acknowledge, share_fetch
from tests.compat.differential.generators.drawing import generates
from tests.compat.differential.sharing import CURRENT_EPOCH, MEMBER


def _group(w):
    return w.mostly(w.pick(*w.share_groups), f"{w.prefix}absent", "")


@generates("SHARE_GROUP_HEARTBEAT")
def _heartbeat(w, version):
    epoch = w.mostly(w.pick(0, CURRENT_EPOCH, CURRENT_EPOCH, -1), -2, CURRENT_EPOCH + 1)
    return {
        "group_id": w.mostly(w.pick(*w.share_groups), ""),
        "member_id": w.mostly(MEMBER, "", "x" * 37, "stranger" if epoch else ""),
        "member_epoch": epoch,
        "rack_id": w.mostly(w.pick(None, "rack"), ""),
        "subscribed_topic_names": None if epoch else w.mostly(w.topics[:1], None, []),
    }


@generates("SHARE_GROUP_DESCRIBE")
def _describe(w, version):
    return {"group_ids": w.some(lambda: _group(w))}


@generates("ALTER_SHARE_GROUP_OFFSETS", "DELETE_SHARE_GROUP_OFFSETS")
def _offsets(w, version):
    """The second group never fetches. Kafka's leader would go on from the state in its cache."""
    return {
        "group_id": lambda: w.mostly(w.share_groups[1], ""),
        "topic_name": lambda: w.mostly(w.pick(*w.topics), f"{w.prefix}absent"),
        "partition_index": lambda: w.mostly(w.pick(0, 1), 99),
        "start_offset": 0,
    }


@generates("DESCRIBE_SHARE_GROUP_OFFSETS")
def _describe_offsets(w, version):
    """Kafka fails on an empty group id, and on a topic without partitions."""
    return _offsets(w, version) | {
        "group_id": lambda: w.mostly(w.share_groups[1], f"{w.prefix}absent"),
        "partitions": lambda: w.pick([0], [1], [0, 1]),
        **dict.fromkeys(("detailed", "of_leader"), False),
    }


def _in_session(w, messages, may_open, types):
    """No session is closed: Kafka releases its records some time after it has answered."""
    epoch = w.share_epoch
    epoch = w.mostly(epoch, epoch + 5, 0 if may_open else epoch + 7)
    batches = []
    if w.acquired and epoch:
        first = w.pick(*sorted(w.acquired))
        last = first + (first + 1 in w.acquired and w.pick(0, 1))
        chosen = [w.pick(*types) for _ in range(w.pick(1, last - first + 1))]
        chosen = w.mostly(chosen, [], [9], [ACCEPT] * 3)
        batches = [messages.AcknowledgementBatch(first, w.mostly(last, first - 1), chosen)]
    return batches, {
        "group_id": w.mostly(w.share_groups[0], None),
        "member_id": w.mostly(MEMBER, "", "stranger" if epoch else ""),
        "share_session_epoch": epoch,
        "is_renew_ack": any(RENEW in each.acknowledge_types for each in batches),
    }


@generates("SHARE_FETCH")
def _fetch(w, version):
    """It releases nothing: Kafka may or may not deliver that again in the same response."""
    exact = w.pick(0, 1) if version >= 2 else 0
    batches, fields = _in_session(w, share_fetch, True, (ACCEPT, REJECT, GAP))
    topic = share_fetch.FetchTopic(
        w.topic_ids[w.topics[0]], [share_fetch.FetchPartition(0, batches)]
    )
    return fields | {
        "topics": [topic],
        "forgotten_topics_data": [],
        "max_wait_ms": 0,
        "min_bytes": 1,
        "max_bytes": 1 << 20,
        # How far a broker goes beyond a limit that is not exact is its own choice.
        "max_records": w.pick(1, 2, 500) if exact else 500,
        "batch_size": 500,
        "share_acquire_mode": exact,
    }


@generates("SHARE_ACKNOWLEDGE")
def _acknowledge(w, version):
    messages = share_acknowledge
    batches, fields = _in_session(w, messages, False, (ACCEPT, RELEASE, RELEASE, REJECT, RENEW))
    partitions = [messages.AcknowledgePartition(0, batches)]
    topics = [messages.AcknowledgeTopic(w.topic_ids[w.topics[0]], partitions)]
    return fields | {"topics": topics if batches else []}
