"""`cordwood topics`: lists, creates, changes and deletes topics."""

from typing import Any

import click

from broker.cli import completion
from broker.cli.arguments import (
    Setting,
    Whole,
    confirm,
    dry_run_option,
    partition_option,
    yes_option,
)
from broker.cli.clients import cluster_calls, config_calls, topic_calls
from broker.cli.clients.advice import TOPIC_SETTINGS
from broker.cli.clients.client import Client
from broker.cli.clients.config_calls import TOPIC
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.offsets import EARLIEST, LATEST, every_offset_at, offsets_at, offsets_named
from broker.cli.moving import carry_out, move_options, plan_resizing, summary
from broker.cli.output import (
    Failure,
    counted,
    joined,
    json_option,
    not_found,
    print_json,
    print_table,
    say,
)
from protocol.uuids import uuid_to_text

COUNT, FACTOR = Whole(1, 2**31 - 1), Whole(1, 2**15 - 1)

Pairs = tuple[tuple[str, str], ...]

config_option = click.option(
    "--config",
    "-c",
    type=Setting(),
    multiple=True,
    shell_complete=completion.setting_keys,
    help="Such as retention.ms=7d. May be repeated.",
)
topic_argument = click.argument("topic", shell_complete=completion.topics)


@click.group("topics")
def command() -> None:
    """List, create, describe, alter, trim and delete topics.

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
@click.option("--partitions", "-p", type=COUNT, metavar="N", help="[default: the broker's]")
@click.option(
    "--replication-factor", "-r", type=FACTOR, metavar="N", help="[default: the broker's]"
)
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
@topic_argument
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
        for each in await config_calls.settings_of(client, TOPIC, topic)
        if (source := config_calls.SOURCES.get(each.config_source)) != "default" or everything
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
@topic_argument
@click.option("--partitions", "-p", type=COUNT, metavar="N", help="Grow to this many.")
@click.option(
    "--replication-factor",
    "-r",
    type=FACTOR,
    metavar="N",
    help="Add or remove replicas, and wait until that is done.",
)
@config_option
@click.option(
    "--delete-config",
    multiple=True,
    metavar="KEY",
    shell_complete=completion.setting_keys,
    help="Take a setting back to its default.",
)
@move_options
@json_option
@kafka_options
async def alter(
    client: Client,
    topic: str,
    partitions: int | None,
    replication_factor: int | None,
    config: Pairs,
    delete_config: tuple[str, ...],
    as_json: bool,
    **how: Any,
) -> None:
    """Change some settings or the replication factor, or add partitions.

    \b
    Examples:
      cordwood topics alter orders --config retention.ms=7d --config retention.bytes=2GiB
      cordwood topics alter orders --replication-factor 3
    """
    changes: dict[str, str | None] = {**dict.fromkeys(delete_config), **dict(config)}
    if partitions is None and replication_factor is None and not changes:
        raise click.UsageError(
            "Give --partitions, --replication-factor, --config or --delete-config."
        )
    await topic_calls.find_topic(client, topic)
    if delete_config:  # a broker would report success for a misspelt one
        known = [each.name for each in await config_calls.settings_of(client, TOPIC, topic)]
        if unknown := [key for key in delete_config if key not in known]:
            raise not_found("topic setting", unknown[0], known, TOPIC_SETTINGS)

    async def change(*, validate_only: bool) -> None:
        if partitions is not None:
            await topic_calls.grow(client, topic, partitions, validate_only=validate_only)
        if changes:
            await config_calls.alter(client, TOPIC, topic, changes, validate_only=validate_only)

    await change(validate_only=True)  # so that a mistake leaves the topic as it was
    moves, dry_run = [], how["dry_run"]
    if replication_factor:
        cluster = await cluster_calls.describe(client)
        plan = plan_resizing(cluster, topic, replication_factor)
        moves = await carry_out(client, cluster, plan, as_json, only_topic=topic, **how)
    if not dry_run:
        await change(validate_only=False)
    if as_json:
        asked = {"partitions": partitions, "replication_factor": replication_factor}
        print_json({"topic": topic, **asked, "config": changes, "dry_run": dry_run, "moves": moves})
    elif moves:
        say(summary(moves, dry_run), bold=True)
    else:
        say("Nothing was changed." if dry_run else f"Altered {topic}.")


@command.command()
@topic_argument
@yes_option
@json_option
@kafka_options
async def delete(client: Client, topic: str, yes: bool, as_json: bool) -> None:
    """Delete a topic and all its records.

    \b
    Example:
      cordwood topics delete scratch --yes
    """
    await topic_calls.find_topic(client, topic)
    confirm(f"Delete {topic} and all its records?", yes)
    await topic_calls.delete(client, topic)
    if as_json:
        print_json({"topic": topic, "deleted": True})
    else:
        say(f"Deleted {topic}.")


@command.command()
@topic_argument
@click.option(
    "--to",
    required=True,
    metavar="WHERE",
    help="The new start: latest, an offset, a time such as 2026-03-01T12:00Z, or 7d for ago.",
)
@partition_option
@dry_run_option
@yes_option
@json_option
@kafka_options
async def trim(
    client: Client,
    topic: str,
    to: str,
    partition: int | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete a topic's oldest records.

    \b
    Examples:
      cordwood topics trim orders --to 7d
      cordwood topics trim orders --partition 0 --to 1500
    """
    found = await topic_calls.find_topic(client, topic)
    places = [(topic, index) for index in topic_calls.indexes_of(found, partition)]
    wanted = await offsets_named(client, places, to)
    starts, ends = [await every_offset_at(client, places, which) for which in (EARLIEST, LATEST)]
    if beyond := [place for place in places if wanted[place] > ends[place]]:
        problem = f"{topic}-{beyond[0][1]} ends at {ends[beyond[0]]}, so nothing was deleted."
        raise Failure(f"{problem} Name one --partition, or use --to latest.")
    new = {place: max(wanted[place], starts[place]) for place in places}
    span = counted(sum(new[place] - starts[place] for place in places), "offset")
    if not dry_run:
        confirm(f"Delete the records at the first {span} of {topic}?", yes)
        await topic_calls.trim(client, new)
    rows = [(place[1], starts[place], new[place], ends[place]) for place in places]
    if as_json:
        names = ("partition", "previous", "start_offset", "end_offset")
        partitions = [dict(zip(names, row, strict=True)) for row in rows]
        print_json({"topic": topic, "dry_run": dry_run, "partitions": partitions})
    else:
        print_table([">partition", ">old start", ">new start", ">end"], rows)
        say("Nothing was changed." if dry_run else f"Trimmed {span} from {topic}.", bold=True)
