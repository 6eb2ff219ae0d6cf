"""`kafka-topics`, with the flags and the output of Kafka's tool, for scripts that call it."""

import re
from functools import partial
from typing import Any

import click

from broker.cli.arguments import Pair
from broker.cli.clients import config_calls, topic_calls
from broker.cli.clients.advice import describe
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import kafka_options
from broker.cli.output import joined, say
from broker.runtime.logs import printable
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.metadata import MetadataResponsePartition, MetadataResponseTopic
from protocol.uuids import uuid_to_text

# Init containers count on Kafka's tools waiting this long for the broker to come up.
patient_kafka_options = partial(kafka_options, wait_seconds=60)

ACTIONS = ("create", "list", "describe", "alter", "delete")


@click.command("kafka-topics", hidden=True)
@click.option("--create", is_flag=True, help="Create the topic.")
@click.option("--list", is_flag=True, help="List the topics.")
@click.option("--describe", is_flag=True, help="Show partitions and settings.")
@click.option("--alter", is_flag=True, help="Grow to --partitions.")
@click.option("--delete", is_flag=True, help="Delete the topics.")
@click.option("--topic", help="A name with --create, and otherwise a regular expression.")
@click.option("--partitions", type=int)
@click.option("--replication-factor", type=int)
@click.option("--replica-assignment", metavar="1:2,2:3", help="Each partition's brokers.")
@click.option("--config", type=Pair(), multiple=True)
@click.option("--if-not-exists", is_flag=True)
@click.option("--if-exists", is_flag=True)
@click.option("--exclude-internal", is_flag=True)
@click.option("--under-replicated-partitions", is_flag=True, help="Describe only those.")
@click.option("--unavailable-partitions", is_flag=True, help="Describe only those.")
@patient_kafka_options
async def command(client: Client, **given: Any) -> None:
    """Kafka's topic tool, with no JVM.

    \b
    Example:
      kafka-topics --bootstrap-server localhost:9092 --create --if-not-exists --topic orders
    """
    chosen = [action for action in ACTIONS if given[action]]
    if len(chosen) != 1:
        raise click.UsageError(f"Give exactly one of {', '.join(f'--{a}' for a in ACTIONS)}.")
    (action,) = chosen
    if given["topic"] is None and action in ("create", "alter", "delete"):
        raise click.UsageError(f"--{action} needs --topic.")
    if action == "alter" and (given["partitions"] is None or given["config"]):
        raise click.UsageError("--alter takes --partitions. For settings: cordwood topics alter.")
    try:
        await (_create(client, given) if action == "create" else _act(client, action, given))
    except KafkaError as error:
        say(f"Error while executing topic command : {error.message or describe(error)}")
        raise click.exceptions.Exit(1) from None


async def _create(client: Client, given: dict[str, Any]) -> None:
    name, text = given["topic"], given["replica_assignment"]
    try:
        assignment = [list(map(int, each.split(":"))) for each in text.split(",")] if text else []
    except ValueError:
        raise click.UsageError("--replica-assignment is of the form 1:2,2:3.") from None
    if await topic_calls.create(
        client,
        name,
        given["partitions"],
        given["replication_factor"],
        dict(given["config"]),
        if_not_exists=given["if_not_exists"],
        assignment=assignment,
    ):
        say(f"Created topic {name}.")


async def _act(client: Client, action: str, given: dict[str, Any]) -> None:
    pattern = _pattern(given["topic"])
    topics = {
        each.name: each
        for each in await topic_calls.all_topics(client)
        if each.name and pattern.fullmatch(each.name)
        if not (given["exclude_internal"] and each.is_internal)
    }
    if action == "list":
        click.echo("\n".join(topics))
        return
    if not topics and given["topic"] is not None and not given["if_exists"]:
        message = f"Topic '{given['topic']}' does not exist as expected"
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    for name, topic in topics.items():
        if action == "delete":
            await topic_calls.delete(client, name)
        elif action == "alter":
            await topic_calls.grow(client, name, given["partitions"])
        else:
            await _describe(client, name, topic, given)


def _pattern(text: str | None) -> re.Pattern[str]:
    try:
        return re.compile(
            ".*" if text is None else re.sub(r"\s", "", text.strip("\"' ")).replace(",", "|")
        )
    except re.error as error:
        raise click.UsageError(f"--topic is not a regular expression: {error}.") from None


async def _describe(
    client: Client, name: str, topic: MetadataResponseTopic, given: dict[str, Any]
) -> None:
    partitions = sorted(topic.partitions, key=lambda each: each.partition_index)
    short, leaderless = given["under_replicated_partitions"], given["unavailable_partitions"]
    if short or leaderless:
        partitions = [
            each
            for each in partitions
            if (short and len(each.isr_nodes) < len(each.replica_nodes))
            or (leaderless and each.leader_id < 0)
        ]
    else:
        settings = joined(
            f"{each.name}={each.value}"
            for each in await config_calls.settings_of(client, config_calls.TOPIC, name)
            if config_calls.SOURCES.get(each.config_source) != "default"
        )
        click.echo(
            f"Topic: {name}\tTopicId: {uuid_to_text(topic.topic_id)}"
            f"\tPartitionCount: {len(partitions)}"
            f"\tReplicationFactor: {len(partitions[0].replica_nodes)}"
            f"\tConfigs: {printable(settings)}"
        )
    for each in partitions:
        click.echo(_partition_line(name, each))


def _partition_line(name: str, partition: MetadataResponsePartition) -> str:
    # As Kafka's tool prints it for a broker that reports no eligible leader replicas.
    return (
        f"\tTopic: {name}\tPartition: {partition.partition_index}"
        f"\tLeader: {partition.leader_id if partition.leader_id >= 0 else 'none'}"
        f"\tReplicas: {joined(partition.replica_nodes)}\tIsr: {joined(partition.isr_nodes)}"
        "\tElr: N/A\tLastKnownElr: N/A"
    )
