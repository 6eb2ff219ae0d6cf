"""Each number at 0, 1, -1 and its two ends: refused by name, or else the broker works.

All settings go to an edge together here. tests/soak takes them one at a time.
"""

import pytest

from broker.config.edits import Edit, edit_broker, edit_topic
from broker.config.effective import EffectiveConfig, is_live
from broker.config.loading import load
from broker.runtime.errors import StartupError
from harness.batches import batch
from harness.client import succeeded
from protocol.errors import ErrorCode, KafkaError
from tests.blackbox.test_configs import BROKER, SET, edit
from tests.broker.config.edges import (
    BROKER_KINDS,
    EDGES,
    TOPIC_KINDS,
    at_edge,
    do_work,
    rest_and_stop,
    turns_away,
    workable,
)

pytestmark = pytest.mark.cordwood_only("reads our own table of settings")
# A security setting that no listener uses only gets a warning.
ALL_IN_USE = {"listeners": "SASL_SSL://:1", "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER"}


def quickly_workable(edge):
    """Ten thousand partitions take too long to make."""
    settings = workable(BROKER_KINDS, edge)
    return {key: text for key, text in settings.items() if not key.endswith("num.partitions")}


@pytest.mark.parametrize("edge", EDGES)
def test_a_value_out_of_range_is_refused_by_name(edge):
    config = EffectiveConfig(load(None, {}, {}), {}, {})
    for key, text in at_edge(BROKER_KINDS, edge)[1].items():
        with pytest.raises(StartupError, match=f"{key} must be"):
            load(None, ALL_IN_USE | {key: text}, {})
        with pytest.raises(KafkaError, match=key):
            edit_broker(config, {}, [Edit(key, text)], cluster=False)
    for key, text in at_edge(TOPIC_KINDS, edge)[1].items():
        with pytest.raises(KafkaError, match=key):
            edit_topic(config, {}, [Edit(key, text)])


@pytest.mark.parametrize("edge", EDGES)
def test_the_broker_works_when_started_at_an_edge(start_broker, edge):
    broker = start_broker(quickly_workable(edge))
    do_work(broker.connect())
    rest_and_stop(broker)


@pytest.mark.parametrize("edge", EDGES)
def test_the_broker_works_when_moved_to_an_edge_as_it_runs(start_broker, edge):
    settings = quickly_workable(edge)
    broker = start_broker({key: text for key, text in settings.items() if not is_live(key)})
    client = broker.connect()
    do_work(client)  # with keys such as log.roll.hours, which a live one would hide
    do_work(client, workable(TOPIC_KINDS, edge))
    live = [(key, SET, text) for key, text in settings.items() if is_live(key)]
    succeeded(edit(client, BROKER, broker.node_id, *live))
    do_work(client)
    rest_and_stop(broker)


def test_a_limit_that_nothing_can_meet_refuses_records_and_harms_nothing(start_broker):
    broker = start_broker()
    client = broker.connect()
    for key, text, timestamp, code in [
        ("max.message.bytes", 0, None, ErrorCode.MESSAGE_TOO_LARGE),
        ("internal.segment.bytes", 1, None, ErrorCode.RECORD_LIST_TOO_LARGE),
        ("message.timestamp.before.max.ms", 0, 1, ErrorCode.INVALID_TIMESTAMP),
        ("message.timestamp.after.max.ms", 0, 2**50, ErrorCode.INVALID_TIMESTAMP),
    ]:
        topic = client.create_topic(config={key: text})
        assert client.try_produce(topic, batch(b"value", timestamp=timestamp)).error_code == code
    do_work(client)
    accepted, _ = at_edge(BROKER_KINDS, "0")
    broker.settings |= {key: text for key, text in accepted.items() if turns_away(key, text)}
    rest_and_stop(broker.restart())
