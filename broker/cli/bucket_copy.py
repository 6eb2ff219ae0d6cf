"""Fills a new data directory from a point in a bucket."""

import asyncio
import gzip
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from broker.bucket import restoring
from broker.bucket.restoring import Found, Restorable
from broker.cleanup.erasing import ERASE_JOBS
from broker.cli.directory_copy import DirectoryCopy
from broker.cli.output import Exit, Failure, joined, print_table, progress_bar, time_text
from broker.cli.verification.findings import Finding
from broker.cluster.identity import IDENTITY, SOURCE
from broker.config.areas.bucket import URL_FORMS, URL_PATTERN
from broker.config.settings import DECLARED
from broker.config.topic_keys import TOPIC_KEYS
from broker.metadata.brokers import MEMBERS
from broker.metadata.bucket import LINEAGE, ROW, Lineage
from broker.metadata.copies import COPY_FILE
from broker.metadata.restoring import changes_on_restore, topics_in
from broker.metadata.sqlite import SqliteStore
from broker.metadata.store import Changes
from broker.metadata.topics import DELETED_TOPICS, INTERNAL_TOPICS, TOPICS, PartitionState, Topic
from protocol.topic_partition import TopicPartition
from storage.clock import Clock
from storage.directory.checkpoints import checkpoint_files
from storage.directory.layout import META_FILE, format_identity
from storage.log.checkpoint_format import Offsets
from storage.log.log import log_id
from storage.log.topic_id import METADATA_FILE, format_topic_id
from storage.remote.bucket import Bucket
from storage.remote.errors import BucketError, DamagedObject
from storage.segment.segment import REMOTE, file_name

INDEX_INTERVAL = DECLARED["log.index.interval.bytes"].default


class Wanted(NamedTuple):
    history: str | None
    at_ms: int | None
    node_id: int | None  # one broker of a cluster. Without it, a single node gets everything
    download_all: bool  # tiered topics too
    allow_damage: bool


def copy_point(url: str, wanted: Wanted, copy: DirectoryCopy) -> tuple[int, list[Finding]]:
    """Returns the point's time, and the tiered segments whose objects are gone."""
    if not re.fullmatch(URL_PATTERN, url):
        raise Failure(f"A bucket is named as {URL_FORMS}.", Exit.USAGE)
    try:
        with closing(Bucket(url)) as bucket:
            history = _choose(url, restoring.histories_in(bucket), wanted.history)
            point = restoring.newest_point(bucket, history, wanted.at_ms) or _no_point(history)
            node_id = _node_id(point, wanted.node_id)
            rows = _rows_for(point, history.name, node_id if wanted.node_id is None else None)
            held = _held_by(topics_in(rows), node_id)
            tiered = set() if wanted.download_all else _tiered(topics_in(rows))
            if lacking := [key for key, id_ in held.items() if id_ not in point.logs]:
                raise DamagedObject(f"of {time_text(point.time_ms)}", f"lacks {lacking[0]}")
            local = [point.logs[id_][1] for key, id_ in held.items() if key.topic not in tiered]
            segments = [each for log in local for each in log.segments.values()]
            pieces = restoring.download(bucket, history.cluster_id, segments, wanted.allow_damage)
            pieces = _with_progress(pieces, sum(each.size for each in segments))
            with closing(pieces):
                _write_logs(history.cluster_id, node_id, point, held, tiered, pieces, copy)
            left = {
                f"{copy.path}/{key}/{file_name(base, REMOTE)}": each
                for key, id_ in held.items()
                if key.topic in tiered
                for base, each in point.logs[id_][1].segments.items()
            }
            gone = [
                Finding(file, f"the object {pack.hex()} is missing or cut short")
                for file, pack in restoring.lacking_packs(bucket, history.cluster_id, left)
            ]
    except DamagedObject as error:
        advice = "--allow-damage keeps the rest" if error.pack else "Try an earlier time with --at"
        raise Failure(f"Nothing was restored: {error}. {advice}.", Exit.DAMAGED) from None
    except BucketError as error:
        raise Failure(f"Nothing was restored: {error}.", Exit.UNREACHABLE) from None
    if wanted.node_id is None:
        asyncio.run(_write_database(copy, rows))
    else:
        copy.metadata_name = COPY_FILE
        copy.add(COPY_FILE, [gzip.compress(json.encode(rows))])
    return point.time_ms, gone


def _choose(url: str, histories: list[Found], name: str | None) -> Found:
    if not histories:
        raise Failure(f"{url} holds no backup.")
    if len(chosen := [each for each in histories if name in (None, each.name)]) == 1:
        return chosen[0]
    print_table(
        ["history", "cluster id", "brokers", "oldest point", "newest point"],
        (
            (
                each.name,
                each.cluster_id,
                joined(sorted({point.node_id for point in each.points})),
                time_text(each.points[0].time_ms),
                time_text(each.points[-1].time_ms),
            )
            for each in sorted(histories, key=lambda each: each.points[-1])
        ),
    )
    problem = f"has no history {name!r}" if name else "holds several histories"
    raise Failure(f"{url} {problem}. Choose one of these with --history.", Exit.USAGE)


def _no_point(history: Found) -> Restorable:
    span = f"{time_text(history.points[0].time_ms)} to {time_text(history.points[-1].time_ms)}"
    raise Failure(f"There is no whole point by then. The history runs from {span}.")


def _node_id(point: Restorable, asked: int | None) -> int:
    if asked is None:
        return point.node_ids[0]
    if MEMBERS.key(asked) not in point.rows:
        members = [key.partition("/")[2] for key in point.rows if key.startswith(MEMBERS.key(""))]
        problem = f"The cluster has the brokers {joined(sorted(members, key=int))}"
        raise Failure(
            f"{problem if members else 'This is a single node: omit --node'}.", Exit.USAGE
        )
    return asked


def _rows_for(point: Restorable, history: str, alone: int | None) -> dict[str, bytes]:
    """`alone` is the node id, if it is to be a single node."""
    gone = [DELETED_TOPICS.key(""), IDENTITY.key(SOURCE)]
    gone += [] if alone is None else [IDENTITY.key(""), MEMBERS.key("")]
    rows: dict[str, bytes | None] = {
        key: value for key, value in point.rows.items() if not key.startswith(tuple(gone))
    }
    for topic in topics_in(rows) if alone is not None else ():
        only = (alone or 0,)
        states = (PartitionState(only, only, *only, each.leader_epoch) for each in topic.partitions)
        rows |= TOPICS.put(topic.name, replace(topic, partitions=tuple(states)))
    rows |= _erase_anew(rows) | LINEAGE.put(ROW, Lineage(history))
    rows |= changes_on_restore(rows, Clock().real_ms())
    return {key: value for key, value in rows.items() if value is not None}


def _erase_anew(rows: Changes) -> dict[str, bytes | None]:
    """A replica that had done its part now gets the log of a leader that may not have."""
    changes: dict[str, bytes | None] = {}
    states = {topic.id: topic.partitions for topic in topics_in(rows)}
    for key, value in rows.items():
        if value and key.startswith(ERASE_JOBS.key("")):
            job = ERASE_JOBS.decode(value)
            numbered = enumerate(states.get(job.topic_id, ()))
            owed = frozenset((index, node) for index, state in numbered for node in state.replicas)
            changes[key] = json.encode(replace(job, owed=owed))
    return changes


def _held_by(topics: list[Topic], node_id: int) -> dict[TopicPartition, bytes]:
    return {
        TopicPartition(topic.name, index): log_id(topic.id, index)
        for topic in topics
        for index, state in enumerate(topic.partitions)
        if node_id in state.replicas
    }


def _tiered(topics: list[Topic]) -> set[str]:
    def is_enabled(topic: Topic) -> bool:
        key = "remote.storage.enable"
        return bool(TOPIC_KEYS[key].kind.parse(topic.config.get(key, "false")))

    return {topic.name for topic in topics if is_enabled(topic)} - INTERNAL_TOPICS


def _with_progress(pieces: Iterator[bytes], total: int) -> Generator[bytes]:
    with progress_bar("restore") as progress:
        done = 0
        for piece in pieces:
            progress(done := done + len(piece), total)
            yield piece


def _write_logs(
    cluster_id: str,
    node_id: int,
    point: Restorable,
    held: Mapping[TopicPartition, bytes],
    tiered: set[str],
    pieces: Iterator[bytes],
    copy: DirectoryCopy,
) -> None:
    offsets = {}
    for key, id_ in held.items():
        end, log = point.logs[id_]
        copy.add(f"{key}/{METADATA_FILE}", [format_topic_id(id_[:16])])
        source = None if key.topic in tiered else pieces.__next__
        for name, chunks, modified_ms in restoring.files_of(end, log, source, INDEX_INTERVAL):
            copy.add(f"{key}/{name}", chunks, modified_ms)
        ends, folder = [end.end_offset] * 4, str(copy.path.absolute() / str(key))
        offsets[key] = Offsets._make(
            [end.start_offset or None, end.cleaner_offset, *ends, id_[:16], folder]
        )
    copy.add(META_FILE, [format_identity(cluster_id, node_id)])
    for name, content in checkpoint_files(cluster_id, node_id, offsets).items():
        copy.add(name, [content])


async def _write_database(copy: DirectoryCopy, rows: Changes) -> None:
    copy.metadata_path.touch(0o600)
    store = SqliteStore(copy.metadata_path)
    try:
        await store.write(rows, {})
    finally:
        await store.close()
