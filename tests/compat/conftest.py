"""Fixtures for tests that need one broker in particular, whatever `--broker` says."""

import pytest

from harness.brokers import Cordwood, Kafka


@pytest.fixture
def start_cordwood(broker_starter):
    with broker_starter(Cordwood) as start:
        yield start


@pytest.fixture
def start_kafka(broker_starter):
    with broker_starter(Kafka) as start:
        yield start
