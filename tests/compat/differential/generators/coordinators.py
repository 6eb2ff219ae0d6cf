"""Requests about groups and transactions."""

from harness.segments import DAY
from protocol.codec import encode
from protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnTopic,
    AddPartitionsToTxnTransaction,
)
from protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from protocol.messages.join_group import JoinGroupRequestProtocol
from protocol.messages.leave_group import MemberIdentity
from protocol.messages.sync_group import SyncGroupRequestAssignment
from protocol.messages.write_txn_markers import WritableTxnMarkerTopic
from tests.compat.differential.generators.drawing import LONG_MS, generates

# Groups


def _as_member(w, groups):
    group = w.mostly(w.pick(*groups), w.group())
    member, instance = w.member(group)
    return {
        "group_id": group,
        "member_id": member,
        "group_instance_id": instance,
        **dict.fromkeys(
            ("generation_id", "generation_id_or_member_epoch", "member_epoch"), w.generation(group)
        ),
    }


@generates("JOIN_GROUP")
def _join_group(w, version):
    """At most two members: among more, Kafka picks a new leader by the hash of random ids."""
    group = w.mostly(w.pick(*w.classic_groups), "")
    joins = w.members[group]
    member, instance = w.member(group)
    if len(joins) < 2 and w.pick(False, True):
        member, instance = "", w.pick(None, None, "instance-0", "instance-1")
    elif instance and version >= 5 and w.pick(False, True):
        member = ""  # a static member's successor
    instances = {join.group_instance_id for join, _ in joins.values()} - {None}
    if len(joins) == 2 and not member and (version < 5 or instance not in instances):
        member = "stranger"
    subscription = ConsumerProtocolSubscription(topics=[w.mostly(*w.topics)])
    metadata = bytes(2) + encode(subscription, 0)
    for join, _ in joins.values():
        if instance and not member and join.group_instance_id == instance:
            metadata = join.protocols[0].metadata  # for other topics, only we would rebalance
    names = w.mostly(["range", "sticky"], ["range"], ["other"], [])
    return {
        "group_id": group,
        "member_id": member,
        "group_instance_id": instance,
        "session_timeout_ms": w.mostly(LONG_MS, 0, 10**9),
        "rebalance_timeout_ms": LONG_MS,
        "protocol_type": w.mostly("consumer", "connect", ""),
        "protocols": [JoinGroupRequestProtocol(name, metadata) for name in names],
    }


@generates("SYNC_GROUP")
def _sync_group(w, version):
    fields = _as_member(w, w.classic_groups)
    members = [w.mostly(member, "stranger") for member in w.members[fields["group_id"]]]
    return fields | {
        "protocol_type": w.mostly("consumer", None, "connect"),
        "protocol_name": w.mostly("range", None, "sticky"),
        "assignments": [SyncGroupRequestAssignment(m, w.rng.randbytes(3)) for m in members],
    }


@generates("HEARTBEAT")
def _heartbeat(w, version):
    return _as_member(w, w.classic_groups)


@generates("LEAVE_GROUP")
def _leave_group(w, version):
    fields = _as_member(w, w.classic_groups)
    return fields | {"members": w.some(lambda: MemberIdentity(*w.member(fields["group_id"])))}


def _offsets(w, groups):
    fields = _as_member(w, groups)
    # A commit that Kafka refuses for its size still leaves a group in its listing.
    too_large = "x" * 4097 if w.members[fields["group_id"]] else ""
    return fields | {
        "committed_offset": lambda: w.mostly(w.rng.randrange(100), -1, -5),
        "committed_leader_epoch": lambda: w.pick(-1, 0, 5),
        "committed_metadata": lambda: w.mostly(w.pick("", "note", None), too_large),
        "retention_time_ms": w.pick(-1, 1000 * DAY),
    }


@generates("OFFSET_COMMIT", "OFFSET_FETCH")
def _commit_or_fetch(w, version):
    return _offsets(w, w.classic_groups + w.consumer_groups)


@generates("DESCRIBE_GROUPS", "DELETE_GROUPS", "CONSUMER_GROUP_DESCRIBE")
def _named_groups(w, version):
    return dict.fromkeys(("groups", "groups_names", "group_ids"), w.some(w.group))


@generates("LIST_GROUPS")
def _list_groups(w, version):
    states = ("Empty", "stable", "CompletingRebalance", "Reconciling", "Dead", "nonsense")
    return {
        "states_filter": w.pick([], w.some(lambda: w.pick(*states))),
        "types_filter": w.pick([], w.some(lambda: w.pick("classic", "Consumer", "nonsense"))),
    }


@generates("CONSUMER_GROUP_HEARTBEAT")
def _consumer_group_heartbeat(w, version):
    """One member a group: between two, an assignor is free to choose."""
    group = w.mostly(w.pick(*w.consumer_groups), "")
    epoch = w.generations[group]
    member = w.consumers[group] if epoch else w.pick("consumer", "consumer" if version else "")
    if epoch:
        epoch = w.mostly(w.pick(*[epoch] * 6, 0, -1), epoch + 1, epoch - 1, -2, -3)
    joining = {
        "rebalance_timeout_ms": w.mostly(LONG_MS, -1),
        "subscribed_topic_names": w.mostly(w.some(w.topic), None),
        "topic_partitions": w.mostly([], None),
    }
    staying = {
        "member_id": w.mostly(member, "", "stranger"),
        "rebalance_timeout_ms": w.pick(-1, LONG_MS),
        "subscribed_topic_names": w.pick(None, None, w.some(w.topic)),
        "partitions": lambda: w.pick([0, 1], [0, 1], [0], []),
    }
    return {
        "group_id": group,
        "member_id": member,
        "member_epoch": epoch,
        "instance_id": w.mostly(None, ""),
        "rack_id": w.mostly(None, "", "rack"),
        "subscribed_topic_regex": w.mostly(None, "("),  # Kafka resolves a valid one in its own time
        "server_assignor": w.mostly(None, "range", "uniform", "nonsense"),
        **(staying if epoch else joining),
    }


# Transactions


def _as_producer(w):
    name = w.pick(*w.transactions)
    producer_id, epoch = w.producer(name)
    name = w.mostly(name, f"{w.prefix}absent", "")
    fields = {"transactional_id": name, "producer_id": producer_id, "producer_epoch": epoch}
    return fields | {f"v3_and_below_{field}": value for field, value in fields.items()}


@generates("INIT_PRODUCER_ID")
def _init_producer_id(w, version):
    fields = _as_producer(w) | {"transaction_timeout_ms": w.mostly(LONG_MS, 0, 10**9)}
    fresh = {"producer_id": -1, "producer_epoch": -1}
    return fields | w.pick({}, fresh, fresh | {"transactional_id": None})


@generates("ADD_PARTITIONS_TO_TXN", "END_TXN")
def _in_transaction(w, version):
    """Kafka never answers a broker's request that names no transaction."""
    fields = _as_producer(w)
    own = (fields[name] for name in ("transactional_id", "producer_id", "producer_epoch"))
    topics = w.some(lambda: AddPartitionsToTxnTopic(w.topic(), w.some(w.partition)))
    return fields | {
        "v3_and_below_topics": topics,
        "transactions": [AddPartitionsToTxnTransaction(*own, w.pick(False, True), topics)],
    }


@generates("ADD_OFFSETS_TO_TXN", "TXN_OFFSET_COMMIT")
def _offsets_in_transaction(w, version):
    return _as_producer(w) | _offsets(w, w.classic_groups[:1])


@generates("WRITE_TXN_MARKERS")
def _write_txn_markers(w, version):
    """Kafka never answers a marker that has no partitions."""
    producer_id, epoch = w.producers.get(w.pick(*w.transactions), (10**12, 0))
    return {
        "topics": lambda: [WritableTxnMarkerTopic(w.topic(), [w.partition()])],
        "producer_id": producer_id,
        "producer_epoch": w.mostly(epoch, max(epoch - 1, 0)),
        "coordinator_epoch": w.mostly(0, -1),
    }


@generates("DESCRIBE_PRODUCERS", "DESCRIBE_TRANSACTIONS", "LIST_TRANSACTIONS")
def _describe_transactions(w, version):
    states = ("Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "Dead", "ongoing")
    return {
        "transactional_ids": w.some(lambda: _as_producer(w)["transactional_id"]),
        "state_filters": w.pick([], w.some(lambda: w.pick(*states))),
        "producer_id_filters": w.pick([], [_as_producer(w)["producer_id"]]),
        "duration_filter": w.pick(-1, -1, LONG_MS),
        "transactional_id_pattern": w.pick(None, None, "", ".*-0", "transaction", "("),
    }
