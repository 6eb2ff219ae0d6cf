"""OffsetFetch: where groups left off."""

from itertools import groupby

from broker.coordinators.groups import commits
from broker.coordinators.groups.commits import Fetched
from broker.coordinators.groups.table import Step
from broker.requests.context import Call
from broker.requests.repeated_names import limit_repeats
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchRequestTopics,
    OffsetFetchResponse,
    OffsetFetchResponseGroup,
    OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
)
from protocol.topic_partition import TopicPartition

GROUP_ERROR_SINCE = 2
FIRST_BATCHED_VERSION = 8

Topics = list[tuple[str, list[Fetched]]]


async def handle(request: OffsetFetchRequest, call: Call) -> OffsetFetchResponse:
    if call.version < FIRST_BATCHED_VERSION:
        return await _answer_alone(request, call)
    limit_repeats(each.group_id for each in request.groups)
    groups = []
    async for wanted in in_turns(request.groups):
        found, code = await _fetch(wanted, request.require_stable, call)
        topics = [
            OffsetFetchResponseTopics(
                name, [OffsetFetchResponsePartitions(*_row(f)) async for f in in_turns(each)]
            )
            async for name, each in in_turns(found)
        ]
        groups.append(OffsetFetchResponseGroup(wanted.group_id, topics, code))
    return OffsetFetchResponse(groups=groups)


async def _answer_alone(request: OffsetFetchRequest, call: Call) -> OffsetFetchResponse:
    named = [OffsetFetchRequestTopics(t.name, t.partition_indexes) for t in request.topics or ()]
    wanted = OffsetFetchRequestGroup(
        request.group_id, topics=None if request.topics is None else named
    )
    found, code = await _fetch(wanted, request.require_stable, call)
    if code and call.version < GROUP_ERROR_SINCE:
        found = _refused(named, code)
    topics = [
        OffsetFetchResponseTopic(
            name, [OffsetFetchResponsePartition(*_row(f)) async for f in in_turns(each)]
        )
        async for name, each in in_turns(found)
    ]
    return OffsetFetchResponse(topics=topics, error_code=code)


async def _fetch(
    wanted: OffsetFetchRequestGroup, stable: bool, call: Call
) -> tuple[Topics, ErrorCode]:
    limit_repeats((t.name, index) for t in wanted.topics or () for index in t.partition_indexes)
    group_id = wanted.group_id

    def is_visible(topic: str) -> bool:
        allows = call.would_allow if wanted.topics is None else call.allows
        return allows(Operation.DESCRIBE, Resource.TOPIC, topic)

    def read(step: Step) -> Topics:
        commits.check_reader(step, group_id, wanted.member_id, wanted.member_epoch)
        if wanted.topics is None:
            everything = groupby(commits.fetch(step, group_id, None, stable), lambda f: f.place[0])
            return [(name, list(each)) for name, each in everything if is_visible(name)]
        found, hidden = [], []
        for topic in wanted.topics:
            if is_visible(topic.name):
                places = [TopicPartition(topic.name, index) for index in topic.partition_indexes]
                found.append((topic.name, commits.fetch(step, group_id, places, stable)))
            else:
                hidden.append(topic)
        return found + _refused(hidden, ErrorCode.TOPIC_AUTHORIZATION_FAILED)

    try:
        call.require(Operation.DESCRIBE, Resource.GROUP, group_id)
        return await call.parts.groups.run(group_id, read), ErrorCode.NONE
    except KafkaError as error:
        return [], error.code


def _refused(topics: list[OffsetFetchRequestTopics], code: ErrorCode) -> Topics:
    return [
        (
            topic.name,
            [
                Fetched(TopicPartition(topic.name, index), code=code)
                for index in topic.partition_indexes
            ],
        )
        for topic in topics
    ]


def _row(fetched: Fetched) -> tuple[int, int, int, str, int]:
    (_, index), offset, code = fetched
    return index, offset.offset, offset.leader_epoch, offset.metadata, code
