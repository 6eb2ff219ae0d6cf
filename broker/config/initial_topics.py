"""The items of cordwood.create.topics, spelt as other Kafka images spell KAFKA_CREATE_TOPICS."""

import re

from msgspec import Struct, field

from broker.config.kinds import Kind, WireType

_COUNT = r"\s*([1-9]\d{0,8})?\s*"
_POLICY = r"(?:delete|compact)(?:,(?:delete|compact))?"
_OPTION = r"\s*--config[=\s]\s*([\w.]+)=(\S*)"
_TOPIC = rf"([\w.-]{{1,249}})\s*(?::{_COUNT}(?::{_COUNT}(?::\s*({_POLICY})?((?:{_OPTION})*+))?)?)?"


class InitialTopic(Struct, frozen=True):
    name: str
    partitions: int = -1  # -1 is the broker's default, as in CreateTopics
    replicas: int = -1
    config: dict[str, str] = field(default_factory=dict)


class InitialTopics(Kind):
    """Semicolons may stand between the topics, so that a setting can have a comma."""

    wire_type = WireType.LIST
    expected = "a list with commas, each name[:partitions[:replicas[:policy[ --config=key=value]]]]"

    def show(self, value: tuple[InitialTopic, ...]) -> str:
        items = list(map(_shown, value))
        return ";".join([*items, ""]) if "," in "".join(items) else ",".join(items)

    def _read(self, text: str) -> tuple[InitialTopic, ...] | None:
        topics = []
        for item in filter(None, map(str.strip, text.split(";" if ";" in text else ","))):
            if not (match := re.fullmatch(_TOPIC, item, re.ASCII)):
                return None
            config = {"cleanup.policy": match[4]} if match[4] else {}
            config.update(re.findall(_OPTION, match[5] or ""))
            topics.append(InitialTopic(match[1], int(match[2] or -1), int(match[3] or -1), config))
        return tuple(topics)


def _shown(topic: InitialTopic) -> str:
    config = dict(topic.config)
    policy = config.pop("cleanup.policy", "")
    options = "".join(f" --config={key}={value}" for key, value in config.items())
    parts = (topic.name, topic.partitions, topic.replicas, policy + options)
    return ":".join("" if part == -1 else str(part) for part in parts).rstrip(":")
