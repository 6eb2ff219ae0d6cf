import tempfile

import psutil
import pytest

from cordwood import Broker
from harness.client import Client


def connect_to(kit, client_id="tests"):
    host, port = kit.bootstrap_servers.split(":")
    return Client(host, int(port), client_id)


@pytest.fixture(scope="session")
def shared_kit():
    with Broker({"cordwood.create.topics": "initial:2:1"}) as kit:
        yield kit


@pytest.fixture
def kit(shared_kit):
    shared_kit.reset()
    start = shared_kit.log_path.stat().st_size
    yield shared_kit
    logged = shared_kit.log_path.read_bytes()[start:].decode()
    assert "Traceback" not in logged and '"level": "error"' not in logged, logged


@pytest.fixture
def connect(kit):
    """Stands in for the suite's fixture, so `client` and `topic` are on the kit's broker."""
    clients = []

    def connect(client_id="tests"):
        clients.append(connect_to(kit, client_id))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = set(psutil.Process().children())
    yield
    assert not list(tmp_path.glob("cordwood-*"))
    assert set(psutil.Process().children()) <= before
