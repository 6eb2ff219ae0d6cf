"""Topics, replicas, records and groups as the API shows them. What is not known is null."""

from typing import Any

import msgspec

from broker.config.effective import EffectiveConfig
from broker.coordinators.groups.overview import GroupOverview
from broker.coordinators.groups.positions import total_lag
from broker.metadata.topics import INTERNAL_TOPICS, NO_LEADER, PartitionState, Topic
from broker.replicas.manager import Partitions
from broker.replicas.partition import Partition
from protocol.records.record import Record
from protocol.uuids import uuid_to_text

View = dict[str, Any]


def topic_summary(config: EffectiveConfig, partitions: Partitions, topic: Topic) -> View:
    here = partitions.of_topic(topic.name)
    log = config.log_config(topic.config)
    policy = [name for name, on in (("compact", log.compact), ("delete", log.delete)) if on]
    return {
        "name": topic.name,
        "id": uuid_to_text(topic.id),
        "internal": topic.name in INTERNAL_TOPICS,
        "policy": ",".join(policy),
        "partition_count": len(topic.partitions),
        "replication_factor": len(topic.partitions[0].replicas),
        "replicas_here": len(here),
        "size": sum(each.log.size for each in here),
        "local_size": sum(each.log.local_size for each in here),
    }


def topic_detail(config: EffectiveConfig, partitions: Partitions, topic: Topic) -> View:
    defaults = {each.name: each.value for each in config.describe_topic({}, hidden_too=True)}
    settings = [
        {
            "key": entry.name,
            "value": entry.value,
            "origin": config.topic_origin(entry.name, topic.config),
            "default": defaults[entry.name],
            "doc": entry.doc,
        }
        for entry in config.describe_topic(topic.config, hidden_too=True)
    ]
    rows = []
    for index in range(len(topic.partitions)):
        here = partitions.get(topic.name, index)
        extent = {
            name: getattr(here.log, name) if here else None
            for name in ("size", "start_offset", "high_watermark", "end_offset")
        }
        rows.append({"partition": index, **extent, **replication(partitions, topic, index)})
    details = {"config": topic.config, "settings": settings, "partitions": rows}
    return topic_summary(config, partitions, topic) | details


def replication(partitions: Partitions, topic: Topic, index: int) -> View:
    state, here = topic.partitions[index], partitions.get(topic.name, index)
    ends: dict[int, int] = {}
    if here:
        progress = here.followers.progress if here.followers else {}
        ends = {replica: p.end_offset for replica, p in progress.items() if p.end_offset >= 0}
        ends[partitions.node_id] = here.log.end_offset
    leaders_end = ends.get(state.leader)
    replicas = [
        {
            "broker": replica,
            "in_sync": replica in state.in_sync,
            "end_offset": (end := ends.get(replica)),
            "lag": None if end is None or leaders_end is None else max(leaders_end - end, 0),
        }
        for replica in state.replicas
    ]
    return {
        "leader": _leader(state),
        "replicas": replicas,
        "held_back": _held_back(here, ends) if here else None,
    }


def _held_back(partition: Partition, ends: dict[int, int]) -> str | None:
    """Why the high watermark, beyond which nothing is cleaned up, is short of the log's end."""
    log, state = partition.log, partition.state
    if log.high_watermark >= log.end_offset:
        return None
    behind = [each for each in state.in_sync if ends.get(each, -1) <= log.high_watermark]
    if not partition.online:
        cause = "the partition is offline"
    elif state.leader == NO_LEADER:
        cause = "the partition has no leader"
    elif len(state.in_sync) < partition.min_in_sync:
        cause = (
            f"{len(state.in_sync)} of {len(state.replicas)} replicas are in sync, "
            f"and min.insync.replicas asks for {partition.min_in_sync}"
        )
    elif not partition.leading:
        cause = f"the leader, broker {state.leader}, has not told this replica of a higher one"
    elif behind:
        cause = f"it waits for {', '.join(f'broker {each}' for each in behind)}"
    elif partition.owes_sync:
        cause = "it waits for the disk to sync"
    else:
        cause = "it waits for a change to the in-sync set"
    return (
        f"Cleanup stops at the high watermark, offset {log.high_watermark}, "
        f"which is {log.end_offset - log.high_watermark} short of the end: {cause}."
    )


def elsewhere(partitions: Partitions, topic: Topic, only: int | None) -> list[View]:
    """The partitions, of those that were asked about, that have no replica on this broker."""
    return [
        {"partition": index, "leader": _leader(state), "brokers": state.replicas}
        for index, state in enumerate(topic.partitions)
        if only in (None, index) and not partitions.get(topic.name, index)
    ]


def _leader(state: PartitionState) -> int | None:
    return None if state.leader == NO_LEADER else state.leader


def record(whole: Record, clip: int | None) -> View:
    """`clip` is the most bytes of its key, its value and each header."""
    key, value = whole.key, whole.value
    return {
        "offset": whole.offset,
        "timestamp": whole.timestamp,
        "key": key and key[:clip],
        "value": value and value[:clip],
        "key_size": _size(key),
        "value_size": _size(value),
        "headers": [
            {"name": name[:clip], "value": data and data[:clip], "value_size": _size(data)}
            for name, data in whole.headers
        ],
    }


def _size(data: bytes | None) -> int | None:
    return None if data is None else len(data)


def group(overview: GroupOverview) -> View:
    lags = [each.lag for each in overview.offsets] + [each.lag for each in overview.uncommitted]
    return msgspec.structs.asdict(overview) | {"lag": total_lag(lags)}
