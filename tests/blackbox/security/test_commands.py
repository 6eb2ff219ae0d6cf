"""`cordwood acls` and `cordwood users`, held against what the broker then lets a client do."""

import pytest

from harness.batches import batch
from harness.client import unique_name
from harness.transactions import Transactor
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from tests.blackbox.security.secured import (
    PASSWORD,
    SHA256,
    SHA512,
    Secured,
    login_for,
    may_describe,
    try_log_in,
)
from tests.broker.cli.running import Commands


@pytest.fixture(scope="module")
def _secured(broker_starter, broker_kind, tmp_path_factory):
    """Not the shared one, where other tests leave rules for every user and every topic."""
    with broker_starter(broker_kind) as start:
        yield Secured(start, tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def run(secured):
    return Commands(secured.broker)


def login_flags(secured, name):
    listener = "-b", secured.address("SASL"), "--sasl-mechanism", SHA256
    return *listener, "--sasl-username", name, "--sasl-password", PASSWORD


def rules(run, count, *flags):
    """Kafka applies a change a moment after it answers."""
    wait_until(lambda: len(run.json("acls", "list", *flags)) == count, f"{count} rules")
    return run.json("acls", "list", *flags)


def test_a_users_life(secured, run):
    name = unique_name("user")
    run("users", "add", name, stdin=f"\ufeff{PASSWORD}\r\n")
    listed = {"name": name, "mechanisms": [SHA256, SHA512]}
    wait_until(lambda: listed in run.json("users", "list"), "the user")
    for mechanism in (SHA256, SHA512):
        assert not try_log_in(secured.connect(), login_for(mechanism, name)).error_code
    assert f"Did you mean {name!r}" in run("users", "remove", f"{name}x", status=1)
    run("users", "remove", name)
    wait_until(lambda: name not in run("users", "list"), "the user to go")
    assert try_log_in(secured.connect(), login_for(SHA512, name)).error_code
    assert "not both" in run("users", "add", name, "file", "-b", secured.broker.bootstrap, status=2)


def test_check_says_what_the_broker_does_and_why(secured, run):
    topic = secured.admin.create_topic()
    name, client = secured.new_client()
    who, prefix = ("--principal", name), ("--topic", topic[:-1], "--prefix")

    def verdict(*, status):
        answer = run.json("acls", "check", *who, "--producer", "--topic", topic, status=status)
        (found,) = answer["checks"]
        code = ErrorCode.TOPIC_AUTHORIZATION_FAILED if status else ErrorCode.NONE
        assert client.try_produce(topic, batch(b"v")).error_code == code
        return found["code"], [(each["operation"], each["pattern"]) for each in found["rules"]]

    run("acls", "add", *who, "--producer", *prefix, "--dry-run")
    assert verdict(status=1) == ("no-acl", [])
    run("acls", "add", *who, "--producer", *prefix)
    granted = rules(run, 3, *who, "--topic", topic)
    assert {each["operation"] for each in granted} == {"write", "describe", "create"}
    assert verdict(status=0) == ("allowed", [("write", "prefixed")])
    reading = "acls", "check", *who, "--consumer", "--topic", topic, "--group", name
    assert run(*reading, status=1).count("refused") == 2

    run("acls", "add", *who, "--deny", "--operation", "ALL", "--topic", topic)
    rules(run, 4, "--topic", topic)
    assert verdict(status=1) == ("denied", [("all", "literal")])
    assert "--prefix" in run("acls", "remove", *who, "--topic", topic[:-1], status=1)
    assert len(run.json("acls", "remove", *who, "--dry-run")["removed"]) == 3
    run("acls", "remove", *who)
    assert rules(run, 1, "--topic", topic)[0]["permission"] == "deny"
    run("acls", "remove", "--topic", topic, "--deny")
    rules(run, 0, "--topic", topic)
    assert not may_describe(client, topic)


def test_a_consumer_can_read_with_what_the_shortcut_grants(secured, run):
    topic, name = secured.admin.create_topic(), secured.new_user()
    secured.admin.produce(topic, b"v")
    grant = "--principal", f"User:{name}", "--consumer", "--topic", topic, "--group", name
    run("acls", "add", *grant, "--host", "127.0.0.1")
    rules(run, 3, *grant)
    assert "--host" in run("acls", "check", *grant, status=1)
    run("acls", "check", *grant, "--host", "127.0.0.1")
    login = login_flags(secured, name)
    assert run("consume", topic, "--group", name, "--values", *login) == "v\n"
    for line in ("acls list", "users list", "quotas list", "config get", "cluster status"):
        assert "acls add" in run(*line.split(), *login, status=4)
    run("acls", "remove", *grant)


def test_a_super_user_is_known_as_one_or_said_to_be_unknown(secured, run):
    asked = "acls", "check", "--principal", "admin", "--cluster", "--operation", "alter"
    if secured.broker.name == "kafka":
        assert "does not show super.users" in run(*asked, status=1)
    else:
        assert "it is in super.users" in run(*asked)


def test_a_transaction_that_is_hidden_from_the_user_is_not_called_hanging(secured, run):
    topic, name = secured.admin.create_topic(), secured.new_user()
    producer = Transactor(secured.admin).init().send(topic, b"v")
    who = "--principal", name
    run("acls", "add", *who, "--operation", "all", "--cluster", "--topic", topic)
    run("acls", "add", *who, "--operation", "describe", "--topic", "__transaction_state")
    rules(run, 3, *who)
    login = login_flags(secured, name)
    said = run("transactions", "abort", "--producer-id", producer.id, *login, status=1)
    assert "hidden from you" in said
    producer.commit()
    run("acls", "remove", *who)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--producer --topic t", "--principal"),
        ("--principal a --topic t", "--producer, --consumer or --operation"),
        ("--principal a --consumer --topic t", "--group"),
        ("--principal a --producer --topic t --group g", "With --group"),
        ("--principal a --operation write --group g", "With --group"),
        ("--principal a --producer --topic orders-*", "--prefix"),
        ("--principal a --producer --topic * --prefix", "'*' alone"),
        ("--principal a --producer --topic t --host shop.example", "IP address"),
        ("--principal a --producer --topic t --deny", "--operation"),
    ],
)
def test_a_rule_that_would_not_do_what_it_seems_to_is_refused(run, flags, advice):
    assert advice in run("acls", "add", *flags.split(), status=2)
    assert "User:a " not in run("acls", "list")
