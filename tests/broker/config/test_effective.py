"""From a broker's settings and a topic's overrides to the settings of a log."""

import pytest

from broker.config.effective import EffectiveConfig
from broker.config.loading import StaticConfig
from broker.config.settings import DECLARED


@pytest.mark.parametrize(
    ("content", "retention_ms", "origin"),
    [
        ("", 604_800_000, "default"),
        ("log.retention.hours=2", 7_200_000, "log.retention.hours in server.properties line 1"),
        ("log.retention.hours=-3", -1, "log.retention.hours in server.properties line 1"),
        ("log.retention.minutes=2\nlog.retention.hours=2", 120_000, "log.retention.minutes in"),
        ("log.retention.ms=2\nlog.retention.minutes=2", 2, "log.retention.ms in"),
        ("log.retention.hours=2\nretention.ms=5", 5, "retention.ms in server.properties line 2"),
    ],
)
def test_the_finest_unit_wins(load_file, content, retention_ms, origin):
    config = EffectiveConfig(load_file(content), {}, {})
    assert config.log_config({}).retention_ms == retention_ms
    assert config.topic_origin("retention.ms", {}).startswith(origin)


@pytest.mark.parametrize(
    ("cluster", "broker", "topic", "origin"),
    [
        ("2", None, None, "log.retention.ms, set live for the cluster"),
        ("2", "3", None, "log.retention.ms, set live for this broker"),
        ("2", "3", "4", "topic setting"),
    ],
)
def test_the_narrowest_layer_wins(load_file, cluster, broker, topic, origin):
    layers = ({"log.retention.ms": text} if text else {} for text in (cluster, broker))
    config = EffectiveConfig(load_file("log.retention.ms=1"), *layers)
    overrides = {"retention.ms": topic} if topic else {}
    assert config.log_config(overrides).retention_ms == int(topic or broker or cluster)
    assert config.topic_origin("retention.ms", overrides) == origin


def test_topic_keys_reach_the_log(load_file):
    overrides = {
        "cleanup.policy": "compact",
        "message.timestamp.type": "LogAppendTime",
        "internal.segment.bytes": "100",
        "cordwood.cleanup.on.time": "true",
    }
    config = EffectiveConfig(load_file(), {}, {})
    log = config.log_config(overrides)
    assert (log.compact, log.delete, log.log_append_time) == (True, False, True)
    assert (log.segment_bytes, log.cleanup_on_time) == (100, True)
    assert config.log_config(dict(overrides)) is log


def test_a_live_setting_that_conflicts_with_an_edited_file_does_not_stop_the_broker(load_file):
    static = load_file("log.cleaner.max.compaction.lag.ms=5")
    config = EffectiveConfig(static, {"log.cleaner.min.compaction.lag.ms": "10"}, {})
    assert config.log_config({}).min_compaction_lag_ms == 10


def test_every_default_passes_its_own_check():
    for declared in DECLARED.values():
        if declared.default is not None:
            assert declared.facts.kind.parse(declared.show(declared.default)) == declared.default


def test_a_bad_value_that_was_stored_while_its_key_had_no_effect_is_passed_over():
    key = "leader.replication.throttled.rate"
    config = EffectiveConfig(StaticConfig([]), {key: "7"}, {key: "10MB"})
    assert config.settings.value_of(key) == 7
