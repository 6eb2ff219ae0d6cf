"""The edge values of the settings that are numbers, and the work that a broker must do with any."""

import math
import sys

import psutil

from broker.config.kinds import Double, Int
from broker.config.settings import DECLARED
from broker.config.topic_keys import TOPIC_KEYS
from harness.batches import Record, read_batches
from harness.transactions import Transactor, committed_offset
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from tests.blackbox.groups.members import Consumer, commit

EDGES = ("least", "-1", "0", "1", "most")
BROKER_KINDS = {key: each.facts.kind for key, each in DECLARED.items() if key != "broker.id"}
TOPIC_KINDS = {key: each.kind for key, each in TOPIC_KEYS.items()}

# At 0 or 1, these tell the broker to turn clients or records away.
LIMITS = """
    max.connections max.connections.per.ip connections.max.idle.ms socket.request.max.bytes
    message.max.bytes max.message.bytes internal.segment.bytes
    log.message.timestamp.before.max.ms message.timestamp.before.max.ms
    log.message.timestamp.after.max.ms message.timestamp.after.max.ms
    max.decompressed.message.bytes transaction.max.timeout.ms transactional.id.expiration.ms
""".split()  # noqa: SIM905


def text_at(kind, edge):
    if edge == "least":
        low = math.nextafter(kind._low, 1) if getattr(kind, "_above", False) else kind._low
        return str(low)
    return str(min(kind._high, sys.float_info.max)) if edge == "most" else edge


def at_edge(kinds, edge):
    """The text of each number at that edge: first those that are accepted, then the others."""
    accepted, refused = {}, {}
    for key, kind in kinds.items():
        if isinstance(kind, Int | Double):
            try:
                kind.parse(text := text_at(kind, edge))
                accepted[key] = text
            except ValueError:
                refused[key] = text
    return accepted, refused


def turns_away(key, text):
    return key in LIMITS and text in ("0", "1")


def workable(kinds, edge):
    accepted, _ = at_edge(kinds, edge)
    return {key: text for key, text in accepted.items() if not turns_away(key, text)}


def do_work(client, topic_config=None):
    config = {"cleanup.policy": "compact,delete"} | (topic_config or {})
    topic = client.create_topic(config=config)
    for offset in range(3):
        assert client.produce(topic, Record(key=b"key", value=b"value")) == offset
    fetched = client.try_fetch(topic, 2)
    if fetched.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:  # retention may be that quick
        assert client.start_offset(topic) == 3
    else:
        assert read_batches(fetched.records)[-1].records[0].value == b"value"
    assert committed_offset(client, topic, topic) == -1
    assert commit(client, topic, topic, 3) == ErrorCode.NONE
    assert committed_offset(client, topic, topic) == 3
    Consumer(client, f"members-{topic}", topic).join()
    Transactor(client).init().send(topic, Record(key=b"key", value=b"last")).commit()
    assert client.end_offset(topic, isolation_level=1) == 5


def rest_and_stop(broker):
    """An event loop that spins is never seen asleep."""
    process = psutil.Process(broker.pid)
    wait_until(
        lambda: all(process.status() == psutil.STATUS_SLEEPING for _ in range(20)), "it to rest"
    )
    assert broker.stop() == 0
    assert broker.events("periodic job failed") == []
