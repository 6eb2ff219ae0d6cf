"""`cordwood topics`: lists, creates, changes and deletes topics."""

import sys

import click

from broker.cli.arguments import INT32, Pair
from broker.cli.clients import topic_calls
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.offsets import EARLIEST, LATEST, offsets_at
from broker.cli.output import joined, json_option, print_json, print_table, say
from protocol.uuids import uuid_to_text

Pairs = tuple[tuple[str, str], ...]

config_option = click.option(
    "--config", "-c", type=Pair(), multiple=True, help="A topic setting. May be repeated."
)


@click.group("topics")
def command() -> None:
    """List, create, describe, alter and delete topics.

    \b
    Example:
      cordwood topics create users --config cleanup.policy=compact
    """


@command.command("list")
@click.option("--internal", is_flag=True, help="Include the broker's own topics.")
@json_option
@kafka_options
async def list_topics(client: Client, internal: bool, as_json: bool) -> None:
    """List the topics.

    \b
    Example:
      cordwood topics list --internal
    """
    topics = [
        {
            "name": each.name,
            "partitions": len(each.partitions),
            "replication_factor": min((len(p.replica_nodes) for p in each.partitions), default=0),
        }
        for each in await topic_calls.all_topics(client)
        if internal or not each.is_internal
    ]
    if as_json:
        print_json(topics)
    else:
        print_table(["topic", ">partitions", ">replicas"], (list(t.values()) for t in topics))


@command.command()
@click.argument("topic")
@click.option("--partitions", "-p", type=INT32, metavar="N", help="[default: the broker's]")
@click.option("--replication-factor", "-r", type=INT32, metavar="N", help="[default: the broker's]")
@config_option
@click.option("--if-not-exists", is_flag=True, help="Succeed if the topic is there already.")
@json_option
@kafka_options
async def create(
    client: Client,
    topic: str,
    partitions: int | None,
    replication_factor: int | None,
    config: Pairs,
    if_not_exists: bool,
    as_json: bool,
) -> None:
    """Create a topic.

    \b
    Example:
      cordwood topics create users --partitions 3 --config cleanup.policy=compact
    """
    created = await topic_calls.create(
        client, topic, partitions, replication_factor, dict(config), if_not_exists=if_not_exists
    )
    if as_json:
        print_json({"topic": topic, "created": created})
    else:
        say(f"Created {topic}." if created else f"{topic} exists already, and was left as it is.")


@command.command()
@click.argument("topic")
@click.option("--all", "everything", is_flag=True, help="Show default settings too.")
@json_option
@kafka_options
async def describe(client: Client, topic: str, everything: bool, as_json: bool) -> None:
    """Show a topic's partitions and settings.

    \b
    Example:
      cordwood topics describe users --all
    """
    found = await topic_calls.find_topic(client, topic)
    places = [(topic, each.partition_index) for each in found.partitions]
    starts, ends = [await offsets_at(client, places, which) for which in (EARLIEST, LATEST)]
    partitions = [
        {
            "partition": each.partition_index,
            "leader": each.leader_id if each.leader_id >= 0 else None,
            "replicas": each.replica_nodes,
            "in_sync": each.isr_nodes,
            "start_offset": starts.get(place),
            "end_offset": ends.get(place),
        }
        for place, each in zip(places, found.partitions, strict=True)
    ]
    settings = [
        {"key": each.name, "source": source, "value": each.value}
        for each in await topic_calls.settings_of(client, topic)
        if (source := topic_calls.SOURCES.get(each.config_source)) != "default" or everything
    ]
    topic_id = uuid_to_text(found.topic_id)
    if as_json:
        print_json({"name": topic, "id": topic_id, "partitions": partitions, "settings": settings})
        return
    say(f"{topic} (id {topic_id})", bold=True)
    print_table(
        [">partition", ">leader", "replicas", "in sync", ">start", ">end"],
        ([joined(v) if isinstance(v, list) else v for v in each.values()] for each in partitions),
    )
    if settings:
        say()
        print_table(["setting", "set for", "value"], (list(each.values()) for each in settings))


@command.command()
@click.argument("topic")
@click.option("--partitions", "-p", type=INT32, metavar="N", help="Grow to this many.")
@config_option
@click.option(
    "--delete-config", multiple=True, metavar="KEY", help="Take a setting back to its default."
)
@json_option
@kafka_options
async def alter(
    client: Client,
    topic: str,
    partitions: int | None,
    config: Pairs,
    delete_config: tuple[str, ...],
    as_json: bool,
) -> None:
    """Change some settings, or add partitions.

    \b
    Example:
      cordwood topics alter orders --config retention.ms=3600000
    """
    changes: dict[str, str | None] = {**dict.fromkeys(delete_config), **dict(config)}
    if partitions is None and not changes:
        raise click.UsageError("Give --partitions, --config or --delete-config.")
    await topic_calls.find_topic(client, topic)
    if changes:  # a bad setting must not leave the topic grown
        await topic_calls.alter(client, topic, changes, validate_only=True)
    if partitions is not None:
        await topic_calls.grow(client, topic, partitions)
    if changes:
        await topic_calls.alter(client, topic, changes)
    if as_json:
        print_json({"topic": topic, "partitions": partitions, "config": changes})
    else:
        say(f"Altered {topic}.")


@command.command()
@click.argument("topic")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first. Only a terminal is asked.")
@json_option
@kafka_options
async def delete(client: Client, topic: str, yes: bool, as_json: bool) -> None:
    """Delete a topic and all its records.

    \b
    Example:
      cordwood topics delete scratch --yes
    """
    await topic_calls.find_topic(client, topic)
    if not yes and sys.stdin.isatty():
        click.confirm(f"Delete {topic} and all its records?", abort=True, err=True)
    await topic_calls.delete(client, topic)
    if as_json:
        print_json({"topic": topic, "deleted": True})
    else:
        say(f"Deleted {topic}.")
