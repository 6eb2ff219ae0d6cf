import socket
import subprocess
import sys

import pytest

from harness.processes import LOOPBACK, REPOSITORY


@pytest.fixture
def closed():
    """An address on which nothing listens."""
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        yield f"{LOOPBACK}:{unused.getsockname()[1]}"


def test_it_finds_the_broker_as_the_image_does(run, broker, closed):
    env = {
        "CORDWOOD_CONFIG": str(REPOSITORY / "docker/server.properties"),
        "CORDWOOD_FROM_ENV": "true",
        "KAFKA_CORDWOOD_ADMIN_LISTENER": closed,
        "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT",
    }
    run(
        "health",
        env=env | {"KAFKA_CFG_LISTENERS": f"CONTROLLER://{closed},INSIDE://{broker.bootstrap}"},
    )
    run("health", env=env | {"KAFKA_ADVERTISED_LISTENERS": f"INSIDE://kafka:{broker.port}"})

    env["KAFKA_LISTENERS"] = f"INSIDE://{closed}"
    assert f"nothing listens on {closed}" in run("health", env=env, status=1)
    env["KAFKA_CORDWOOD_ADMIN_LISTENER"] = broker.settings["cordwood.admin.listener"]
    run("health", env=env)  # as when --override has moved the listener


def test_an_open_port_is_not_enough(run, broker, closed):
    admin = run.environment["CORDWOOD_ADMIN"]
    assert run.json("health", "-b", broker.bootstrap) == {"healthy": True, "problem": None}
    run("health", "--admin", admin)
    assert "does not answer as a broker" in run("health", "-b", admin, status=1)
    assert run.json("health", "-b", closed, status=1)["healthy"] is False


def test_without_settings_it_asks_the_broker_that_the_other_commands_do(run, broker, closed):
    run("health", "--strict")
    assert closed in run("health", "--strict", env={"CORDWOOD_ADMIN": closed}, status=1)
    assert closed in run(
        "health", env={"CORDWOOD_ADMIN": None, "CORDWOOD_BOOTSTRAP": closed}, status=1
    )
    run("health", broker.home / "server.properties", env={"CORDWOOD_ADMIN": closed})


def test_bad_settings_are_unhealthy(run, tmp_path):
    (file := tmp_path / "server.properties").write_text("listeners=9092")
    assert "listeners" in run("health", file, status=1)
    assert "cannot read" in run("health", tmp_path / "missing", status=1)


def test_it_loads_nothing_heavy(broker):
    command = [sys.executable, "-X", "importtime", "-m", "cordwood", "health"]
    done = subprocess.run(
        [*command, broker.home / "server.properties"],
        capture_output=True,
        text=True,
        cwd=REPOSITORY,
    )
    assert done.stdout == "healthy\n"
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"pydantic", "asyncio", "structlog", "rich"}
