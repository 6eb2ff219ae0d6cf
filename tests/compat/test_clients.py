"""One scenario on every client: write with each codec, share a group, read gaps, transact."""

import signal
from contextlib import ExitStack

import pytest

from harness.batches import CODECS, Record
from harness.client import unique_name
from harness.processes import Child
from harness.segments import COMPACTING, write_segments
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from protocol.messages.describe_groups import DescribeGroupsRequest
from tests.compat.clients.programs import PROGRAMS
from tests.compat.commands import run

VALUE = "compressible" * 20


class Consumer:
    """A client's `consume` command, running."""

    def __init__(self, command, folder):
        self._output, self._errors = folder / unique_name("out"), folder / unique_name("err")
        self._child = Child(command, self._output, errors=self._errors)

    def lines(self):
        assert self._child.running, self._errors.read_text()
        return self._output.read_text().split("\n")[:-1]

    def read(self, count):
        """All that it has printed, once that is at least `count` lines."""
        wait_until(lambda: len(self.lines()) >= count, f"{count} records")
        return self.lines()

    def stop(self):
        assert self._child.end(signal.SIGTERM) == 0, self._errors.read_text()

    def kill(self):
        self._child.end(signal.SIGKILL)


@pytest.fixture(params=PROGRAMS, ids=lambda program: program.name)
def program(request):
    return request.param


@pytest.fixture
def command(broker, program):
    return [*program.command(), broker.bootstrap]


@pytest.fixture
def group():
    return unique_name("group")


@pytest.fixture
def consume(command, group, tmp_path):
    with ExitStack() as consumers:

        def start(topic):
            consumer = Consumer([*command, "consume", topic, group], tmp_path)
            consumers.callback(consumer.kill)
            return consumer

        yield start


def test_each_codec_is_stored_as_it_was_sent(client, topic, program, command):
    run(*command, "produce", topic, VALUE, *program.codecs)
    stored = [(each.codec, *each.records[0][:2]) for each in client.fetch_batches(topic)]
    assert stored == [(codec, codec.encode(), VALUE.encode()) for codec in program.codecs]


def test_a_group_shares_a_topic_commits_and_takes_over(client, create_topic, group, consume):
    topic = create_topic(2)

    def write_to_both(value):
        offsets = [client.produce(topic, Record(b"k", value.encode()), partition=p) for p in (0, 1)]
        return [f"{partition} {offset} k {value}" for partition, offset in enumerate(offsets)]

    def committed():
        return [committed_offset(client, group, topic, partition) for partition in (0, 1)]

    def members():
        (described,) = client.call(DescribeGroupsRequest([group]), 5).groups
        assigned = [m for m in described.members if topic.encode() in m.member_assignment]
        return described.group_state, len(assigned)

    first = consume(topic)
    assert write_to_both("alone") == sorted(first.read(2))
    wait_until(lambda: committed() == [1, 1], "the first commit")

    second = consume(topic)
    wait_until(lambda: members() == ("Stable", 2), "a partition for each member")
    assert write_to_both("shared") == sorted(first.read(3)[2:] + second.read(1))
    wait_until(lambda: committed() == [2, 2], "both members' commits")

    first.stop()
    wait_until(lambda: members() == ("Stable", 1), "the second member to take over")
    assert write_to_both("inherited") == sorted(second.read(3)[1:])
    wait_until(lambda: committed() == [3, 3], "the last commit")
    second.stop()
    assert members() == ("Empty", 0)


def test_a_compacted_topic_is_read_across_its_gaps(client, create_topic, program, consume):
    topic, value = create_topic(config=COMPACTING), VALUE.encode()
    segments = [
        [Record(b"a", value), Record(b"b", value), Record(b"c", value)],
        [Record(b"a", value), Record(b"d", value)],
        [Record(b"c", value), Record(b"a", value), Record(b"d", None)],
        [Record(b"active", value)],
    ]
    write_segments(client, topic, segments, codec="gzip")
    wait_until(lambda: client.offsets(topic) == [1, 5, 6, 7, 8], "the cleaner")
    for codec in program.codecs:
        client.produce(topic, Record(codec.encode(), value), codec=codec)

    expected = [f"0 1 b {VALUE}", f"0 5 c {VALUE}", f"0 6 a {VALUE}", "0 7 d NULL"]
    keys = ["active", *(codec for codec in CODECS if codec in program.codecs)]
    expected += [f"0 {offset} {key} {VALUE}" for offset, key in enumerate(keys, 8)]
    assert consume(topic).read(len(expected)) == expected


@pytest.mark.parametrize("program", [p for p in PROGRAMS if p.endings], ids=lambda p: p.name)
def test_a_transaction_takes_effect_only_if_it_commits(client, topic, program, command, consume):
    name = unique_name("transactions")
    client.produce(topic, Record(b"plain", b"plain"))
    Transactor(client).init().send(topic, Record(b"lost", b"lost")).abort()
    for ending in program.endings:
        assert committed_offset(client, name, topic) == -1
        run(*command, "transact", topic, name, ending)
        Transactor(client, name).wait_for(f"Complete{ending.title()}")

    assert client.values(topic) == [b"plain", b"lost", *map(str.encode, program.endings)]
    assert committed_offset(client, name, topic) == (1 if program.sends_offsets else -1)
    _, last = read_committed(client, topic)
    assert consume(topic).read(2) == ["0 0 plain plain", f"0 {last.offset} commit commit"]
