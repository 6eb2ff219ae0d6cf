"""`cordwood import`, on what a real Apache Kafka wrote."""

import json
import re
import shutil
import signal
import sys
import zipfile
from copy import copy

import pytest

from broker.kafka_import import records
from broker.security.access import Operation, Resource
from harness import share
from harness.batches import Record, batch
from harness.brokers import StartFailed
from harness.client import succeeded
from harness.kafka import kafka_libs, run_tool
from harness.processes import REPOSITORY
from harness.segments import ROLLING, write_segments
from harness.transactions import Transactor, Transactor2, committed_offset, read_committed
from harness.waiting import wait_until
from protocol.codec.layout import layout_of
from protocol.errors import ErrorCode
from protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialDeletion,
)
from protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from tests.blackbox.groups import members
from tests.blackbox.security import secured
from tests.broker.kafka_import.kafka_files import BROKER, TOPIC, digest, printed_command
from tests.compat.clients.toolchains import require
from tests.compat.commands import run
from tests.compat.test_message_definitions import compare, covers

pytestmark = pytest.mark.cordwood_only("runs both brokers whatever --broker says")

TOPICS = {"orders": 3, "profiles": 1, "payments": 1, "ledger": 1, "reborn": 1}
STATIC_SOURCE = 4


@pytest.fixture(autouse=True)
def java():
    require("java", "mvn")


def test_the_declarations_say_what_kafkas_definitions_say():
    (path,) = kafka_libs().glob("kafka-metadata-*[0-9].jar")
    with zipfile.ZipFile(path) as jar:
        texts = [jar.read(name).decode() for name in jar.namelist() if name.endswith("Record.json")]
    parsed = (json.loads(re.sub(r"(?m)^\s*//.*$", "", text)) for text in texts)
    definitions = {each["apiKey"]: each for each in parsed}

    assert definitions.keys() == {*records.RECORDS, *records.PASSED_OVER, *records.UNSUPPORTED}
    for number, cls in records.RECORDS.items():
        theirs = definitions[number]
        assert theirs["name"] == cls.__name__
        assert list(cls.VERSIONS) == [v for v in range(99) if covers(theirs["validVersions"], v)]
        for version in cls.VERSIONS:
            assert covers(theirs["flexibleVersions"], version)
            assert list(compare(layout_of(cls, version), theirs["fields"], version, {}))


def cordwood(*arguments, **options):
    return run(sys.executable, "-m", "cordwood", *arguments, cwd=REPOSITORY, **options)


def settings_of(client, kind, name):
    """Those that were set through the API."""
    request = DescribeConfigsRequest([DescribeConfigsResource(kind, name, None)])
    configs = succeeded(client.call(request).results[0]).configs
    return {each.name: each.value for each in configs if each.config_source < STATIC_SOURCE}


def set_live(client, broker, key, value):
    resource = AlterConfigsResource(BROKER, broker, [AlterableConfig(name=key, value=value)])
    succeeded(client.call(IncrementalAlterConfigsRequest([resource])).responses[0])


def fill_topics(client):
    client.create_topic(3, ROLLING | {"cleanup.policy": "delete"}, name="orders")
    write_segments(client, "orders", [[b"a", b"b"], [b"c", b"d"], [b"e"]])
    for partition in (1, 2):
        client.produce("orders", b"elsewhere", partition=partition)
    succeeded(client.try_delete_records("orders", 3))
    client.create_topic(name="profiles")  # compacted, by the default in Kafka's file
    client.produce("profiles", Record(b"ada", b"1"))
    for name in ("payments", "ledger"):
        client.create_topic(config={"cleanup.policy": "delete"}, name=name)
    client.create_topic(config={"retention.ms": 1}, name="reborn")
    client.delete_topic("reborn")
    client.create_topic(config={"cleanup.policy": "delete,compact"}, name="reborn")
    set_live(client, "", "log.retention.ms", "999999999")
    set_live(client, "1", "message.max.bytes", "2000000")


def fill_security(kafka):
    for user in ("bob", "gone"):
        kafka.new_user(name=user)
        kafka.grant(secured.acl(user, Operation.READ, Resource.TOPIC, "ord", pattern=4))
    kafka.new_user(secured.SHA512, "bob")
    deletion = ScramCredentialDeletion("gone", 1)
    succeeded(kafka.admin.call(AlterUserScramCredentialsRequest([deletion])).results[0])
    doomed = DeleteAclsFilter(1, None, 1, "User:gone", None, 1, 1)
    succeeded(kafka.admin.call(DeleteAclsRequest([doomed])).filter_results[0])
    wait_until(lambda: len(secured.find_acls(kafka.admin)) == 1, "the ACL to go")


def everything_seen(client):
    metadata = client.metadata()
    return {
        "cluster": metadata.cluster_id,
        "topics": {each.name: (each.topic_id, len(each.partitions)) for each in metadata.topics},
        "settings": {name: settings_of(client, TOPIC, name) for name in TOPICS},
        "records": {
            (name, index): (client.start_offset(name, index), client.fetch_all(name, index))
            for name, count in TOPICS.items()
            for index in range(count)
        },
        "committed": read_committed(client, "payments"),
        "offsets": {
            group: committed_offset(client, group, "orders")
            for group in ("classic", "consumer", "transactional")
        },
        "groups": members.listed(client),
        "acls": secured.find_acls(client),
        "users": {
            name: sorted((info.mechanism, info.iterations) for info in user.credential_infos)
            for name, user in secured.describe_users(client).items()
        },
    }


def commit_from_java(broker):
    options = (
        "--topic ledger --num-records 3 --record-size 9 --throughput -1 --transactional-id java"
    )
    run_tool("ProducerPerformance", *options.split(), "--bootstrap-server", broker.bootstrap)


def start_offsets(directory):
    path = directory / "log-start-offset-checkpoint"
    return path.read_text() if path.exists() else ""


def leader_epoch(client):
    return client.metadata(["payments"]).topics[0].partitions[0].leader_epoch


@pytest.mark.parametrize("killed", [False, pytest.param(True, marks=pytest.mark.long)])
def test_clients_carry_on_from_where_kafka_stopped(start_kafka, start_cordwood, tmp_path, killed):
    directories = [tmp_path / name for name in ("one", "two", "metadata")]
    settings = {
        "log.dirs": f"{directories[0]},{directories[1]}",
        "metadata.log.dir": directories[2],
        "metadata.log.max.record.bytes.between.snapshots": 2000,
        "log.flush.start.offset.checkpoint.interval.ms": 100,
        "log.cleanup.policy": "compact",
        "group.consumer.session.timeout.ms": 600_000,
        "group.consumer.max.session.timeout.ms": 600_000,
    }
    with secured.Secured(start_kafka, tmp_path, settings) as kafka:
        client = kafka.admin
        fill_topics(client)
        fill_security(kafka)
        classic = members.Classic(client, members.new_group(client, "classic"), "orders")
        assert not classic.settle_alone().commit("orders", 3)
        consumer = members.Consumer(client, members.new_group(client, "consumer"), "orders").join()
        wait_until(lambda: consumer.acknowledge() and consumer.partitions, "an assignment")
        members.converge(consumer)
        assert not consumer.commit("orders", 4)
        payer = Transactor(client, "payer").init()
        payer.send("payments", b"paid").send_offset("transactional", "orders", 5).commit()
        payer.send("payments", b"aborted").abort().send("payments", b"open")
        commit_from_java(kafka.broker)
        wait_until(lambda: len(read_committed(client, "ledger")) == 3, "the marker")
        unanswered = Transactor2(client, "unanswered").init().send("orders", b"2", partition=2)
        copy(unanswered).commit()
        midway = Transactor2(client, "midway").init().abort().send("orders", b"3", partition=2)
        last_id = client.new_producer_id()
        idempotent = batch(b"once", producer_id=last_id, producer_epoch=0, base_sequence=0)
        succeeded(client.try_produce("orders", idempotent, 1))
        wait_until(
            lambda: "orders 0 3" in "".join(map(start_offsets, directories[:2])), "a checkpoint"
        )
        seen, epoch = everything_seen(client), leader_epoch(client)

        running = cordwood("import", *directories, "--to", tmp_path / "early", check=False)
        assert running.returncode == 1 and "stop Kafka" in running.stderr
        kafka.broker.stop(signal.SIGKILL if killed else signal.SIGTERM)
    assert list(directories[2].glob("*/*.checkpoint")), "Kafka took no snapshot"
    before = digest(*directories)

    partial = cordwood("import", *directories[1:], "--to", tmp_path / "partial", check=False)
    assert partial.returncode == 1 and "all of Kafka's log.dirs" in partial.stderr
    broker = start_cordwood(kafka.broker.settings, started=False)
    with pytest.raises(StartFailed) as failure:
        broker.start()
    facts = json.loads(cordwood(*printed_command(failure.value.output), "--json").stdout)
    assert digest(*directories) == before
    for directory in directories:
        shutil.rmtree(directory)

    broker.settings |= {"log.dirs": facts["directory"], "log.cleanup.policy": None}
    broker.port, broker.bootstrap = kafka.broker.port, kafka.broker.bootstrap
    client = classic.client = consumer.client = payer.client = broker.start().connect()
    seen["settings"]["profiles"]["cleanup.policy"] = "compact"
    assert everything_seen(client) == seen
    assert killed or not broker.events("rebuilt index")

    assert leader_epoch(client) > epoch and client.new_producer_id() > last_id
    assert succeeded(client.try_produce("orders", idempotent, 1)).base_offset == 1
    assert client.values("orders", 1) == [b"elsewhere", b"once"]
    payer.send("payments", b"continued").commit()
    assert [r.value for r in read_committed(client, "payments")] == [b"paid", b"open", b"continued"]
    unanswered.client = midway.client = client
    unanswered.commit().send("orders", b"4", partition=2).commit()
    midway.send("orders", b"5", partition=2).commit()
    values = [each.value for each in read_committed(client, "orders", 2)]
    assert values == [b"elsewhere", b"2", b"3", b"4", b"5"]
    commit_from_java(broker)
    wait_until(lambda: len(read_committed(client, "ledger")) == 6, "the marker")
    assert classic.heartbeat() == ErrorCode.NONE and not classic.commit("orders", 4)
    members.converge(consumer)
    assert consumer.partitions == [0, 1, 2] and not consumer.commit("orders", 5)
    with kafka:  # cordwood has taken over its ports
        for mechanism in (secured.SHA256, secured.SHA512):
            bob = kafka.log_in("bob", mechanism)
            assert secured.may_describe(bob, "orders") and not secured.may_describe(bob, "payments")


@pytest.mark.long
def test_a_share_group_goes_on_where_it_was(start_kafka, start_cordwood, tmp_path):
    kafka = start_kafka(share.QUICK_SHARE_GROUPS)
    client = kafka.connect()
    topic, group = client.create_topic(), share.new_share_group(client)
    client.produce(topic, b"accepted", b"released", b"rejected", b"accepted later")
    member = share.ShareMember(client, group, topic).join()
    member.take()
    assert not member.acknowledge((0, 2, share.ACCEPT, share.RELEASE, share.REJECT))
    assert not member.acknowledge((3, 3, share.ACCEPT))
    client.produce(topic, b"new")
    kafka.stop()
    cordwood(
        "import",
        kafka.data_dir,
        "--to",
        tmp_path / "data",
        "--config",
        kafka.home / "server.properties",
    )

    settings = {"log.dirs": tmp_path / "data", "offsets.retention.check.interval.ms": 100}
    client = start_cordwood(settings).connect()
    wait_until(
        lambda: settings_of(client, TOPIC, "__share_group_state")["cleanup.policy"] == "compact"
    )
    assert share.ShareMember(client, group, topic).join().take() == {1: 2, 4: 1}
