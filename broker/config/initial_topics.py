"""The items of cordwood.create.topics, spelt as other Kafka images spell KAFKA_CREATE_TOPICS."""

import re

from msgspec import Struct

from broker.config.kinds import Kind


class TopicWish(Struct, frozen=True):
    name: str
    partitions: int = -1  # -1 is the broker's default, as in CreateTopics
    replicas: int = -1
    policy: str | None = None  # the topic's cleanup.policy


class TopicWishes(Kind):
    expected = "name[:partitions[:replicas[:delete|compact]]]"

    def show(self, value: TopicWish) -> str:
        parts = (value.name, value.partitions, value.replicas, value.policy)
        return ":".join("" if part in (-1, None) else str(part) for part in parts).rstrip(":")

    def _read(self, text: str) -> TopicWish | None:
        count = r"\s*([1-9]\d{0,8})?\s*"
        pattern = rf"([\w.-]{{1,249}})\s*(?::{count}(?::{count}(?::\s*(delete|compact)?)?)?)?"
        if not (match := re.fullmatch(pattern, text, re.ASCII)):
            return None
        return TopicWish(match[1], int(match[2] or -1), int(match[3] or -1), match[4])
