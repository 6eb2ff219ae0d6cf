"""Kafka's settings, carried over so that no record goes sooner than Kafka would have let it."""

from collections.abc import Mapping
from pathlib import Path

from broker.config.effective import EffectiveConfig
from broker.config.environment import read_environment
from broker.config.given import Given
from broker.config.loading import StaticConfig
from broker.config.properties import read_properties
from broker.config.topic_keys import TOPIC_KEYS

POLICY, RETENTION_MS = "cleanup.policy", "retention.ms"
CLEANUP_KEYS = (
    POLICY,
    RETENTION_MS,
    "retention.bytes",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "max.compaction.lag.ms",
)


def are_kafkas(settings: Mapping[str, Given]) -> bool:
    """Kafka does not start without this key, and cordwood has no use for it."""
    return "process.roles" in settings


def gather(file: Path | None, environ: Mapping[str, str]) -> dict[str, Given]:
    """Raises StartupError."""
    given = [*(read_properties(file) if file else ()), *read_environment(environ)]
    return {each.key: each for each in given}


class Defaults:
    """What Kafka's topics inherited. The part that came from its file is in none of its data."""

    def __init__(
        self, static: Mapping[str, Given] | None, cluster: dict[str, str], broker: dict[str, str]
    ) -> None:
        """`static` is None if Kafka's file is not known. Raises StartupError."""
        self.are_known = static is not None
        wanted = {each.key for key in CLEANUP_KEYS for each in TOPIC_KEYS[key].defaults}
        given = [each for key, each in (static or {}).items() if key in wanted]
        self.live = EffectiveConfig(StaticConfig([]), cluster, broker)
        kafkas = _values(EffectiveConfig(StaticConfig(given), cluster, broker))
        ours = _values(self.live)
        self._from_file = {key: text for key, text in kafkas.items() if text != ours[key]}
        self._set_live = {
            key for key in CLEANUP_KEYS if TOPIC_KEYS[key].defaults[0].key in cluster | broker
        }

    def additions(self, config: Mapping[str, str], was_compacted: bool) -> dict[str, str]:
        """What a topic needs beside its own `config`, whatever file cordwood is started with."""
        if self.are_known:
            return {key: text for key, text in self._from_file.items() if key not in config}
        stated = self._set_live.union(config)
        knows_policy, knows_retention = POLICY in stated, RETENTION_MS in stated
        if was_compacted and not knows_policy:
            return {POLICY: "compact"}
        log = self.live.log_config(config)
        has_limit = log.retention_bytes >= 0 or (knows_retention and log.retention_ms >= 0)
        if has_limit and not knows_policy:
            return {POLICY: ""}  # under `compact`, the limit had no effect
        return {RETENTION_MS: "-1"} if log.delete and not knows_retention else {}


def _values(config: EffectiveConfig) -> dict[str, str]:
    entries = config.describe_topic({})
    return {each.name: each.value or "" for each in entries if each.name in CLEANUP_KEYS}
