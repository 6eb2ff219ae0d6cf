"""Topics with something of everything in them, ways to harm files, and what a broker then shows."""

import os
from pathlib import Path

from harness.batches import read_batches
from harness.client import EARLIEST, succeeded
from harness.transactions import Transactor, read_committed
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from tests.broker.admin.api import Api

SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "log.index.interval.bytes": 1,
    "cordwood.fsync": False,
}


def flip(path, position=None, bits=1):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if position is None else position] ^= bits
    path.write_bytes(data)


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


HARMS = {"remove": Path.unlink, "cut": cut, "flip": flip}


def fill(broker, client, topic):
    """Three segments, at 0, 8 and 16. Each has two aborts, and the first record is deleted."""
    producer = Transactor(client).init()
    for segment in range(3):
        if segment:
            Api(broker).post(f"topics/{topic}/roll")
        client.produce(topic, b"plain %d" % segment, b"second %d" % segment)
        producer.send(topic, b"aborted").abort()
        producer.send(topic, b"committed %d" % segment).commit()
        producer.send(topic, b"aborted").abort()
    succeeded(client.try_delete_records(topic, 1))


def fetched(client, topic, offset):
    """As a client would, it asks again while the broker sets damage aside."""
    passing = (ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.NOT_LEADER_OR_FOLLOWER)

    def answer():
        result = client.try_fetch(topic, offset)
        return result.error_code not in passing and result

    return read_batches(succeeded(wait_until(answer)).records)


def served(client, topic):
    """The log's bounds, every batch, and what a reader of committed records is shown."""
    offset = start = client.try_list_offset(topic, EARLIEST).offset
    if start < 0:
        return None
    batches = []
    while some := fetched(client, topic, offset):
        batches += [bytes(each.data) for each in some]
        offset = some[-1].header.last_offset + 1
    end_offset = client.end_offset(topic)
    if offset < end_offset:  # the log ends in a gap, which a reader passes with the next record
        client.produce(topic, b"after the gap")
    committed = [record.value for record in read_committed(client, topic, start=start)]
    return start, end_offset, batches, [value for value in committed if value != b"after the gap"]


def unwell(broker):
    return Api(broker).get("broker")["unwell"]
