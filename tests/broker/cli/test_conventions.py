"""What holds for every command."""

import socket

import click
import pytest

from broker.cli.main import SUBCOMMANDS, cordwood
from harness.batches import Record
from harness.client import unique_name
from harness.processes import LOOPBACK
from harness.transactions import Transactor
from tests.broker.admin.api import commit

NASTY = "\x1b[2J\x1b]0;title\x07[bold red]x[/]:smile:\r\u202e\x9b"


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_help_has_an_example(run, name):
    command = cordwood.get_command(None, name)
    below = command.commands if isinstance(command, click.Group) else ()
    for path in [(name,), *((name, each) for each in below)]:
        assert f" {' '.join(path)}" in run(*path, "--help").partition("Example")[2]
    assert (f"  {name} " in run("--help")) != name.startswith("kafka-")


@pytest.mark.parametrize(
    "line",
    [
        "explain t",
        "compact t",
        "erase t -k k --yes",
        "topics list",
        "groups list",
        "produce t v",
        "consume t",
        "kafka-broker-api-versions",
    ],
)
def test_an_absent_broker_is_one_line(run, line):
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        address = f"{LOOPBACK}:{unused.getsockname()[1]}"
        env = {"CORDWOOD_ADMIN": address, "CORDWOOD_BOOTSTRAP": address}
        (said,) = run(*line.split(), status=3, env=env).splitlines()
    assert address in said and "refused" in said


def test_the_wrong_port_is_one_line(run, broker):
    (said,) = run("explain", "t", "--admin", broker.bootstrap, status=3).splitlines()
    assert "--admin" in said
    (said,) = run("topics", "list", "-b", run.environment["CORDWOOD_ADMIN"], status=3).splitlines()
    assert "Cannot reach" in said


@pytest.mark.parametrize(
    "line", ["explain", "roll", "consume", "topics describe", "topics delete", "groups describe"]
)
@pytest.mark.parametrize("name", ["missing", "a/../b?c", "..", NASTY])
def test_an_unknown_name_is_refused(run, line, name):
    (said,) = run(*line.split(), name, status=1).splitlines()
    assert "There is no" in said and said.isprintable()


@pytest.mark.parametrize(
    ("line", "status", "advice"),
    [
        ("topic list", 2, "Did you mean 'topics'"),
        ("topics list -b 127.0.0.1:99999", 2, "host:port"),
        ("topics list --ca-file missing", 2, "'missing' does not exist"),
        ("topics alter {} -c retention.mss=1", 1, "Did you mean 'retention.ms'"),
        ("topics alter {} --delete-config retention.mss", 1, "Did you mean 'retention.ms'"),
        ("acls list", 1, "authorizer.class.name"),
        ("acls check --principal a --producer --topic t", 0, "checks no ACLs"),
        ("config unset num.io.threads", 0, "was not set"),
        ("consume {} --since 1h --until 2h", 2, "--since must be the earlier"),
        ("consume {} --since 1770101120", 2, "neither a time"),
        ("consume {} -n all", 2, "not a valid whole number"),
        ("consume {} --from-beginning --from-end", 2, "goes with neither"),
        ("explain {}x", 1, "Did you mean"),
        ("compact {}x", 1, "Did you mean"),
        ("cluster drain 1", 1, "Add a broker"),
    ],
)
def test_a_mistake_comes_with_the_next_step(run, topic, line, status, advice):
    assert advice in run(*line.format(topic).split(), status=status)


def test_users_text_stays_text(run, broker, client, topic):
    group = unique_name(NASTY)
    client.produce(topic, Record(NASTY.encode(), NASTY.encode() + b"\xff", None, [(NASTY, b"\n")]))
    commit(client, group, topic, 0)
    Transactor(client, group).init()
    for output in (
        run("consume", topic),
        run("groups", "list"),
        run("config", "set", "--group", group, "consumer.session.timeout.ms=50s"),
        run("quotas", "set", "--client-id", group, "request_percentage=50"),
        run("quotas", "list"),
        run("quotas", "remove", "--client-id", group),
        run("transactions", "list", "--all"),
        run("acls", "check", "--principal", NASTY, "--operation", "read", "--group", NASTY),
        run("groups", "describe", group),
        run("dump", broker.partition_dir(topic) / f"{0:020}.log"),
        run("erase", topic, "--key", NASTY, stdin="n\n", status=1),
    ):
        assert r"\x1b[2J\x1b]0;title\x07[bold red]x[/]:smile:\r\u202e\x9b" in output
        assert output.replace("\n", "").replace("\t", "").isprintable()
