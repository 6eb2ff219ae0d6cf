"""Each setting at each of its edges, with every other at its default."""

import pytest

from harness.brokers import StartFailed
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

STATIC = sorted({each for edge in EDGES for each in at_edge(BROKER_KINDS, edge)[0].items()})


@pytest.mark.parametrize(("key", "text"), STATIC)
def test_a_broker_setting(start_broker, key, text):
    try:
        broker = start_broker({key: text})
    except StartFailed as refusal:
        if key in refusal.output.splitlines()[-1]:  # it is above or below another
            return
        raise
    if not turns_away(key, text):
        do_work(broker.connect())
    rest_and_stop(broker)


def test_every_topic_setting(start_broker):
    broker = start_broker()
    client = broker.connect()
    for key, text in sorted(
        {each for edge in EDGES for each in workable(TOPIC_KINDS, edge).items()}
    ):
        print(key, text)
        do_work(client, {key: text})
    rest_and_stop(broker)
