"""Reading records back, and the conditions that tests would otherwise sleep for.

A condition is a function that returns what is still missing, in words, or None once it holds.
"""

import asyncio
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from cordwood._http import Api, group_path, topic_path
from cordwood._types import BrokerError, Duration, Record, seconds

Condition = Callable[[], str | None]

PAGE_RECORDS = 10_000
LONGEST_PAUSE_SECONDS = 0.05
_NOT_YET = ("GROUP_ID_NOT_FOUND", "UNKNOWN_TOPIC_OR_PARTITION")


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


def is_stable(api: Api, group: str, members: int | None) -> Condition:
    def condition() -> str | None:
        found = api.get(group_path(group))
        state, count = found["state"], len(found["members"])
        if state == ("Empty" if members == 0 else "Stable") and members in (None, count):
            return None
        return f"Group {group!r} is {state}, with {count} member(s)."

    return condition


def has_caught_up(api: Api, group: str, topic: str | None) -> Condition:
    def condition() -> str | None:
        found = api.get(group_path(group))
        committed = {(o["topic"], o["partition"]): o["offset"] for o in found["offsets"]}
        assigned = {name for member in found["members"] for name in member["partitions"] or ()}
        topics = {topic} if topic else assigned | {name for name, _ in committed}
        for name in sorted(topics):
            for index in _partitions(api, name):
                # Not the lag, which counts transaction markers and aborted records.
                offset = max(committed.get((name, index), 0), 0)
                if unread := next(_read(api, name, index, offset, 1), None):
                    return f"Group {group!r} has yet to commit {name}-{index} past {unread.offset}."
        return None if topics else f"Group {group!r} has neither partitions nor offsets."

    return condition


def has_records(api: Api, topic: str, count: int) -> Condition:
    def condition() -> str | None:
        page = min(max(count, 1), PAGE_RECORDS)
        found = sum(1 for _ in islice(read_topic(api, topic, None, page), count))
        return None if found >= count else f"{topic} has {found} of {count} record(s)."

    return condition


def read_topic(
    api: Api, topic: str, partition: int | None, page: int = PAGE_RECORDS
) -> Iterator[Record]:
    for index in _partitions(api, topic) if partition is None else [partition]:
        yield from _read(api, topic, index, 0, page)


def _partitions(api: Api, topic: str) -> range:
    return range(api.get(topic_path(topic))["partition_count"])


def _read(api: Api, topic: str, partition: int, offset: int, limit: int) -> Iterator[Record]:
    """Up to where the log ended at first, however fast it grows."""
    path, end = f"{topic_path(topic)}/partitions/{partition}/records", None
    while end is None or offset < end:
        page = api.get(f"{path}?offset={offset}&limit={limit}")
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
