"""Reading records back, and the conditions that tests would otherwise sleep for.

A condition is a function that returns what is still missing, in words, or None once it holds.
"""

import asyncio
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, Protocol, TypeVar

from cordwood._types import BrokerError, Duration, Record, seconds

T = TypeVar("T")
Condition = Callable[[], str | None]

PAGE_RECORDS = 10_000
LONGEST_PAUSE_SECONDS = 0.05
MAX_LISTED_TOPICS = 30
_BETWEEN_LEADERS = (
    *("LEADER_NOT_AVAILABLE", "NOT_LEADER_OR_FOLLOWER"),
    *("COORDINATOR_LOAD_IN_PROGRESS", "COORDINATOR_NOT_AVAILABLE", "NOT_COORDINATOR"),
)
_NOT_YET = ("GROUP_ID_NOT_FOUND", "UNKNOWN_TOPIC_OR_PARTITION", *_BETWEEN_LEADERS)


class Source(Protocol):
    """The HTTP API's views, from one broker or from a cluster."""

    def topics(self) -> list[dict[str, Any]]: ...

    def topic(self, name: str) -> dict[str, Any]: ...

    def group(self, name: str) -> dict[str, Any]: ...

    def queue(self, name: str) -> dict[str, Any]: ...

    def page(self, topic: str, partition: int, offset: int, limit: int) -> dict[str, Any]: ...


def wait(condition: Condition, timeout: Duration) -> None:
    try:
        for pause in _pauses(condition, timeout):
            time.sleep(pause)
    except TimeoutError as error:
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            error.add_note("This wait held up the event loop. Await its _async version instead.")
        raise


async def wait_async(condition: Condition, timeout: Duration) -> None:
    for pause in _pauses(condition, timeout):
        await asyncio.sleep(pause)


def when_available(ask: Callable[[], T], timeout: Duration) -> T:
    """Asks again while leaders are changing."""
    deadline = time.monotonic() + seconds(timeout)
    while True:
        try:
            return ask()
        except BrokerError as error:
            if error.code not in _BETWEEN_LEADERS:
                raise
            if time.monotonic() >= deadline:
                raise TimeoutError(f"After {seconds(timeout):g} s: {error}") from None
        time.sleep(LONGEST_PAUSE_SECONDS)


def _pauses(condition: Condition, timeout: Duration) -> Iterator[float]:
    deadline, pause = time.monotonic() + seconds(timeout), 0.002
    while missing := _check(condition):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"After {seconds(timeout):g} s: {missing}")
        yield pause
        pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS)


def _check(condition: Condition) -> str | None:
    try:
        return condition()
    except BrokerError as error:
        if error.code not in _NOT_YET:
            raise
        return str(error)


def is_stable(source: Source, group: str, members: int | None) -> Condition:
    def condition() -> str | None:
        found = _group_or_queue(source, group)
        state, count = found["state"], len(found["members"])
        if state == ("Empty" if members == 0 else "Stable") and members in (None, count):
            return None
        return f"Group {group!r} is {state}, with {count} member(s)."

    return condition


def has_caught_up(source: Source, group: str, topic: str | None) -> Condition:
    def condition() -> str | None:
        found = _group_or_queue(source, group)
        if "offsets" not in found:
            return _unfinished_in(found, topic)
        committed = {(o["topic"], o["partition"]): o["offset"] for o in found["offsets"]}
        assigned = {name for member in found["members"] for name in member["partitions"] or ()}
        topics = {topic} if topic else assigned | {name for name, _ in committed}
        for name in sorted(topics):
            for index in _partitions(source, name):
                # Not the lag, which counts transaction markers and aborted records.
                offset = max(committed.get((name, index), 0), 0)
                if unread := next(_read(source, name, index, offset, 1), None):
                    return f"Group {group!r} has yet to commit {name}-{index} past {unread.offset}."
        return None if topics else f"Group {group!r} has neither partitions nor offsets."

    return condition


def _group_or_queue(source: Source, group: str) -> dict[str, Any]:
    try:
        return source.group(group)
    except BrokerError as error:
        if error.code == "GROUP_ID_NOT_FOUND":
            with suppress(BrokerError):
                return source.queue(group)
        raise


def _unfinished_in(queue: dict[str, Any], topic: str | None) -> str | None:
    partitions = [each for each in queue["partitions"] if topic in (None, each["topic"])]
    for each in partitions:
        if (each["waiting"], each["in_flight"], each["backing_off"]) != (0, 0, 0):
            return (
                "Group {id!r} has {waiting} record(s) waiting, {in_flight} in flight and"
                " {backing_off} backing off in {topic}-{partition}."
            ).format(id=queue["id"], **each)
    return None if partitions else f"Group {queue['id']!r} has yet to be assigned a partition."


def has_records(source: Source, topic: str, count: int) -> Condition:
    def condition() -> str | None:
        page = min(max(count, 1), PAGE_RECORDS)
        found = sum(1 for _ in islice(read_topic(source, topic, None, page), count))
        return None if found >= count else f"{topic} has {found} of {count} record(s)."

    return condition


def read_topic(
    source: Source, topic: str, partition: int | None, page: int = PAGE_RECORDS
) -> Iterator[Record]:
    every = _partitions(source, topic)
    for index in every if partition is None else [partition]:
        yield from _read(source, topic, index, 0, page)


def _partitions(source: Source, topic: str) -> range:
    try:
        return range(source.topic(topic)["partition_count"])
    except BrokerError as error:
        if error.code != "UNKNOWN_TOPIC_OR_PARTITION":
            raise
        names = [each["name"] for each in source.topics() if not each["internal"]]
        listed = ", ".join(names[:MAX_LISTED_TOPICS])
        if rest := names[MAX_LISTED_TOPICS:]:
            listed += f" and {len(rest)} more"
        others = f"The topics are: {listed}." if names else "There are no topics."
        message = f"{error} It was never created, or has been deleted. {others}"
        raise BrokerError(message, error.code) from None


def _read(source: Source, topic: str, partition: int, offset: int, limit: int) -> Iterator[Record]:
    """Up to where the log ended at first, however fast it grows."""
    end = None
    while end is None or offset < end:
        page = source.page(topic, partition, offset, limit)
        yield from (_record(partition, each) for each in page["records"])
        offset, end = page["next_offset"], min(end or page["end_offset"], page["end_offset"])


def _record(partition: int, view: dict[str, Any]) -> Record:
    return Record(
        partition=partition,
        offset=view["offset"],
        timestamp=view["timestamp"],
        key=_bytes(view["key"]),
        value=_bytes(view["value"]),
        headers=[(each["name"], _bytes(each["value"])) for each in view["headers"]],
    )


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else b64decode(text)
