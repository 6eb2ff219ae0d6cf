import httpx
import pytest

from cordwood import Broker, BrokerError


def register(kit, schema):
    path = f"{kit.registry_url}/subjects/orders-value/versions"
    return httpx.post(path, json={"schema": schema}, trust_env=False).json()["id"]


def subjects(kit):
    return httpx.get(f"{kit.registry_url}/subjects", trust_env=False).json()


def test_schemas_outlast_a_restart_and_go_with_a_reset(kit):
    url, first = kit.registry_url, register(kit, '"int"')
    kit.restart()
    assert kit.registry_url == url and subjects(kit) == ["orders-value"]
    kit.reset()
    assert subjects(kit) == []
    assert register(kit, '"string"') > first  # a client may remember what the first one meant


def test_a_registry_that_is_off_has_no_url():
    with Broker({"cordwood.registry.listener": ""}) as kit, pytest.raises(BrokerError, match="off"):
        _ = kit.registry_url
