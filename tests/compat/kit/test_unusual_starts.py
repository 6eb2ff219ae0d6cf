"""Starts that few tests need."""

import asyncio

import pytest
from kafka import KafkaProducer

from cordwood import Broker
from tests.kit.conftest import leaves_nothing  # noqa: F401

pytestmark = pytest.mark.cordwood_only("our test kit")


@pytest.mark.usefixtures("leaves_nothing")
async def test_a_cancelled_start_is_undone():
    async def use():
        async with Broker():
            pytest.fail("it was cancelled before this")

    task = asyncio.create_task(use())
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.usefixtures("leaves_nothing")
async def test_a_secured_broker_in_a_directory_of_ones_own(tmp_path):
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required"
    config = {
        "log.dirs": tmp_path / "mine",
        "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
        "sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": (
            f'{login} username="ada" password="secret";'
        ),
    }
    async with Broker(config) as kit:
        assert kit.data_dir == tmp_path / "mine"
        kit.reset()  # which needs the token, and must keep the user
        producer = KafkaProducer(
            bootstrap_servers=kit.bootstrap_servers,
            security_protocol="SASL_PLAINTEXT",
            sasl_mechanism="SCRAM-SHA-256",
            sasl_plain_username="ada",
            sasl_plain_password="secret",
        )
        producer.send("orders", b"paid").get(60)
        producer.close()
    assert (tmp_path / "mine/orders-0").is_dir()
