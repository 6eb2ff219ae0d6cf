"""The coordinator inside a real broker, for what no request can reach."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from broker import server
from broker.config.loading import load
from broker.config.reloading import Reloader
from broker.coordinators.groups import commits, membership
from broker.coordinators.groups.table import Caller
from broker.metadata.topics import OFFSETS_TOPIC
from broker.requests.parts import HandlerParts
from broker.runtime.workers import Workers
from harness.processes import LOOPBACK, free_port
from harness.waiting import eventually
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitRequestPartition


@pytest.fixture
def running(tmp_path, monkeypatch):
    """`async with running() as parts:` starts a broker in this process, always on the same data."""
    started = []

    def capture(**parts):
        started.append(HandlerParts(**parts))
        return started[-1]

    monkeypatch.setattr(server, "HandlerParts", capture)

    @asynccontextmanager
    async def run():
        settings = {
            "listeners": f"PLAINTEXT://{LOOPBACK}:{free_port()}",
            "cordwood.admin.listener": f"{LOOPBACK}:{free_port()}",
            "log.dirs": str(tmp_path),
            "offsets.topic.num.partitions": "1",
            "group.initial.rebalance.delay.ms": "0",
        }
        async with AsyncExitStack() as stack:
            static = load(None, settings, {})
            await server._start(static, Reloader(static, lambda: static), Workers(), stack)
            await started[-1].groups.start()
            yield started[-1]

    return run


async def join(parts, group):
    request = JoinGroupRequest(group, 600_000, 600_000, protocol_type="other")
    request.protocols = [JoinGroupRequestProtocol("any")]
    caller = Caller("client", LOOPBACK, 3)
    return await parts.groups.park(group, lambda s, to: membership.join(s, request, caller, to))


async def park_a_second_member(parts):
    await join(parts, "g")
    parked = asyncio.create_task(join(parts, "g"))
    (table,) = await parts.groups.tables()
    await eventually(lambda: table.groups["g"].joining)
    return parked


async def commit(parts, group, topic):
    positions = [(topic, [OffsetCommitRequestPartition(0, 7)])]
    await parts.groups.run(
        group, lambda s: commits.commit(s, OffsetCommitRequest(group), positions, 9)
    )


async def test_a_parked_request_is_sent_away_when_its_shard_closes(running):
    async with running() as parts:
        parked = await park_a_second_member(parts)
        (await parts.groups.shard_for("g")).close()
        with pytest.raises(KafkaError) as refusal:
            await parked
        assert refusal.value.code == ErrorCode.NOT_COORDINATOR


async def test_the_overview_shows_members_and_offsets(running):
    async with running() as parts:
        await commit(parts, "offsets", await parts.controller.ensure_topic("t"))
        await park_a_second_member(parts)
        members, simple = await parts.groups.overview()
        assert [member.partitions for member in members.members] == [None, None]
        assert [offset.offset for offset in simple.offsets] == [7]


@pytest.mark.parametrize("crashes", [False, True])
async def test_a_deleted_topics_offsets_get_their_tombstones(running, crashes):
    def records(parts):
        return parts.partitions.lead(OFFSETS_TOPIC, 0).log.end_offset

    async with running() as parts:
        topic = await parts.controller.ensure_topic("t")
        await commit(parts, "g", topic)
        if crashes:  # between the deletion and the tombstone
            parts.groups.close()
        await parts.controller.delete_topic(topic)
        await parts.controller.ensure_topic("t")
        assert records(parts) == (1 if crashes else 2)
    async with running() as parts:
        assert records(parts) == 2
        assert [group.offsets for group in await parts.groups.overview()] == [[]]
