"""Starting, stopping, crashing, and leaving nothing behind."""

import json
import os
import signal
import socket
import subprocess
import sys
import warnings
from pathlib import Path

import psutil
import pytest

from cordwood import Broker, BrokerError, Cluster
from harness.waiting import wait_until
from tests.kit.conftest import connect_to


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.usefixtures("leaves_nothing")
def test_a_life_without_with(monkeypatch):
    monkeypatch.setenv("KAFKA_NUM_PARTITIONS", "7")
    monkeypatch.setenv("CORDWOOD_FROM_ENV", "true")
    monkeypatch.setenv("CORDWOOD_CONFIG", "/no/such/file")
    kit = Broker({"auto.create.topics.enable": False, "cordwood.log.level": "error"})
    with pytest.raises(BrokerError, match="not been started"):
        kit.create_topic("orders")
    assert kit.start() is kit
    with pytest.raises(BrokerError, match="started already"):
        kit.start()
    kit.create_topic("orders")
    assert [path.name for path in kit.data_dir.glob("orders-*")] == ["orders-0"]
    fault = kit.inject("Produce", delay=0.001)
    with connect_to(kit) as client:
        client.produce("orders", b"kept")
        assert not list(kit.data_dir.glob("*.journal"))
        assert client.metadata(["other"], create=True).topics[0].error_code
    addresses = kit.bootstrap_servers, kit.admin_url

    kit.kill()
    assert not kit.running and fault.fired == 1
    with pytest.raises(ConnectionRefusedError):
        connect_to(kit)
    with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(("127.0.0.1", int(kit.bootstrap_servers.split(":")[1])))
    with pytest.raises(BrokerError, match="not running"):
        kit.records("orders")

    kit.restart()
    assert (kit.bootstrap_servers, kit.admin_url) == addresses
    with connect_to(kit) as client:
        assert client.values("orders") == [b"kept"]
    kit.stop()
    kit.stop()
    assert fault.fired == 1


@pytest.mark.usefixtures("leaves_nothing")
def test_a_failed_start_has_the_brokers_own_message():
    with pytest.raises(BrokerError, match=r"did not start: .*num\.partitions .*'many'"):
        Broker({"num.partitions": "many"}).start()
    with pytest.raises(TypeError, match=r"num\.partitions must be"):
        Broker({"num.partitions": None})


@pytest.mark.usefixtures("leaves_nothing")
def test_a_misspelt_key_is_a_warning_at_the_users_line():
    config = {"num.partitons": 3, "num.io.threads": 8}
    message = r"'num\.partitons'.* nearest is 'num\.partitions'"
    with pytest.warns(UserWarning, match=message) as caught, Broker(config):
        (warning,) = caught
    assert warning.filename == __file__
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match=message):
        Broker(config).start()


@pytest.mark.usefixtures("leaves_nothing")
def test_a_cluster_says_what_is_wrong_with_etcd(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BrokerError, match=r"not on the PATH.*apt install etcd-server"):
        Cluster().start()
    (tmp_path / "etcd").write_text("#!/bin/sh\necho unsupported architecture; exit 1")
    (tmp_path / "etcd").chmod(0o755)
    with pytest.raises(BrokerError, match="etcd did not start:\nunsupported architecture"):
        Cluster().start()


@pytest.mark.parametrize(
    ("arguments", "message"), [([0], "from 1 up"), ([3, {"log.dirs": "data"}], "log.dirs itself")]
)
def test_a_cluster_refuses_what_cannot_work(arguments, message):
    with pytest.raises(ValueError, match=message):
        Cluster(*arguments)


@pytest.mark.parametrize("then", ["pass", "kit.kill()"])
def test_a_killed_test_run_leaves_nothing(then):
    script = f"""
import json, sys, cordwood
kit = cordwood.Broker().start()
{then}
print(json.dumps(str(kit.data_dir.parent)), flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True, **pipes) as run:
        directory = Path(json.loads(run.stdout.readline()))
        children = psutil.Process(run.pid).children(recursive=True)
        assert children and directory.is_dir()
        os.killpg(run.pid, signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, children)), "the children to end")
    assert not directory.exists()


def test_the_kit_loads_on_demand_and_needs_only_the_standard_library():
    script = """
import sys
before = set(sys.modules)
import cordwood
assert set(sys.modules) - before == {"cordwood"}
from cordwood import *
added = {name.partition(".")[0] for name in set(sys.modules) - before}
assert added - sys.stdlib_module_names == {"cordwood"}, added
"""
    subprocess.run([sys.executable, "-c", script], check=True)
