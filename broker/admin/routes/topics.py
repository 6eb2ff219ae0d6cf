"""Listing, creating, changing and deleting topics."""

from collections.abc import Mapping

import structlog
from aiohttp import web
from msgspec import Struct

from broker.admin import views
from broker.admin.exchange import (
    API,
    Refusal,
    Scalar,
    arguments,
    config_of,
    part,
    reply,
    setting_texts,
    topic_of,
)
from broker.metadata.controller import DEFAULT, Controller, NewTopic
from broker.metadata.service import Metadata
from broker.metadata.topics import INTERNAL_TOPICS, RESERVED_NAME, Topic
from broker.replicas.manager import Partitions
from protocol.errors import ErrorCode, KafkaError

log = structlog.get_logger()
routes = web.RouteTableDef()


class Creation(Struct, forbid_unknown_fields=True):
    name: str
    partitions: int = DEFAULT
    replication_factor: int = DEFAULT
    config: dict[str, Scalar] = {}


class Change(Struct, forbid_unknown_fields=True):
    partitions: int | None = None
    config: dict[str, Scalar | None] = {}  # null goes back to the default


@routes.get(f"{API}/topics")
async def list_topics(request: web.Request) -> web.Response:
    image, partitions = part(request, Metadata).image, part(request, Partitions)
    topics = sorted(image.topics.values(), key=lambda topic: topic.name)
    return reply(
        {"topics": [views.topic_summary(image.config, partitions, topic) for topic in topics]}
    )


@routes.post(f"{API}/topics")
async def create(request: web.Request) -> web.Response:
    asked = await arguments(request, Creation)
    _refuse_internal(asked.name)
    topic = await part(request, Controller).create_topic(
        NewTopic(
            asked.name, asked.partitions, asked.replication_factor, setting_texts(asked.config)
        )
    )
    return reply(_detail(request, topic), 201)


@routes.get(f"{API}/topics/{{topic}}")
async def describe(request: web.Request) -> web.Response:
    return reply(_detail(request, topic_of(request)))


@routes.patch(f"{API}/topics/{{topic}}")
async def alter(request: web.Request) -> web.Response:
    topic, asked = topic_of(request), await arguments(request, Change)
    given = setting_texts({key: value for key, value in asked.config.items() if value is not None})

    def edit(overrides: Mapping[str, str]) -> dict[str, str]:
        kept = {key: text for key, text in overrides.items() if key not in asked.config}
        return config_of(request).check_topic(kept | given)

    edit(topic.config)  # a bad setting must not leave the topic grown
    if asked.partitions not in (None, len(topic.partitions)):
        _refuse_internal(topic.name)
        await part(request, Controller).grow_topic(
            topic.name, asked.partitions or 0, None, validate_only=False
        )
    if asked.config:
        await part(request, Controller).set_topic_config(topic.name, edit)
        log.info(
            "settings changed", topic=topic.name, keys=",".join(asked.config)[:1000], by="HTTP"
        )
    return reply(_detail(request, topic_of(request)))


@routes.delete(f"{API}/topics/{{topic}}")
async def delete(request: web.Request) -> web.Response:
    topic = topic_of(request)
    _refuse_internal(topic.name)
    if not config_of(request).settings.delete_topic_enable:
        raise KafkaError(ErrorCode.TOPIC_DELETION_DISABLED, "delete.topic.enable is false.")
    await part(request, Controller).delete_topic(topic)
    return reply({"deleted": topic.name})


def _detail(request: web.Request, topic: Topic) -> views.View:
    return views.topic_detail(config_of(request), part(request, Partitions), topic)


def _refuse_internal(name: str) -> None:
    if name in INTERNAL_TOPICS or name == RESERVED_NAME:
        raise Refusal(f"{name} is the broker's own topic.", code="INVALID_TOPIC_EXCEPTION")
