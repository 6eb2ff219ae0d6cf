"""`cordwood groups`: shows and manages consumer groups and their offsets."""

import re
from datetime import datetime

import click

from broker.cli.clients import group_calls
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.offsets import EARLIEST, LATEST, Place, offsets_at
from broker.cli.clients.topic_calls import find_topic
from broker.cli.output import Failure, counted, json_option, print_json, print_table, say


@click.group("groups")
def command() -> None:
    """List consumer groups, show their lag, and move their offsets.

    \b
    Example:
      cordwood groups describe billing
    """


@command.command("list")
@json_option
@kafka_options
async def list_groups(client: Client, as_json: bool) -> None:
    """List the groups, with their lag.

    \b
    Example:
      cordwood groups list
    """
    found = [await group_calls.describe(client, id_) for id_ in await group_calls.group_ids(client)]
    groups = [each for each in found if each]
    if as_json:
        print_json(groups)
    else:
        rows = ((each.id, each.type, each.state, len(each.members), each.lag) for each in groups)
        print_table(["group", "protocol", "state", ">members", ">lag"], rows)


@command.command()
@click.argument("group")
@json_option
@kafka_options
async def describe(client: Client, group: str, as_json: bool) -> None:
    """Show a group's position and lag in each partition.

    \b
    Example:
      cordwood groups describe billing
    """
    if not (found := await group_calls.describe(client, group)):
        raise Failure(f"There is no group {group!r}.")
    if as_json:
        print_json(found)
        return
    lag = "unknown" if found.lag is None else found.lag
    say(f"{group}: {found.state}, {counted(len(found.members), 'member')}, lag {lag}", bold=True)
    names = {each.id: f"{each.client_id} on {each.host}" for each in found.members}
    print_table(
        ["topic", ">partition", ">offset", ">end", ">lag", "member"],
        (
            (p.topic, p.partition, p.offset, p.end_offset, p.lag, p.member and names[p.member])
            for p in found.offsets
        ),
    )


@command.command()
@click.argument("group")
@click.option(
    "--topic",
    "-t",
    "topics",
    multiple=True,
    metavar="NAME[:0,1]",
    help="A topic, or some of its partitions. May be repeated.  [default: where it has offsets]",
)
@click.option(
    "--to",
    metavar="WHERE",
    help="earliest, latest, an offset, or a time such as 2026-03-01T12:00Z (local without a zone).",
)
@click.option("--shift", type=int, metavar="N", help="Move by this many offsets, such as -100.")
@click.option("--dry-run", is_flag=True, help="Show the new offsets, and change nothing.")
@json_option
@kafka_options
async def reset(
    client: Client,
    group: str,
    topics: tuple[str, ...],
    to: str | None,
    shift: int | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Move the offsets of a group that has no members.

    An offset outside the log becomes the log's start or end.

    \b
    Example:
      cordwood groups reset billing --topic orders --to earliest
    """
    if (to is None) == (shift is None):
        raise click.UsageError("Give either --to or --shift.")
    found = await group_calls.describe(client, group)
    if found and found.members and not dry_run:
        raise Failure(f"{group} has {counted(len(found.members), 'member')}. Stop them first.")
    positions = found.offsets if found else []
    old = {(p.topic, p.partition): p.offset for p in positions if p.offset is not None}
    places = [place for each in topics for place in await _places(client, each)] or list(old)
    if not places:
        raise Failure(f"{group} has no offsets. Name a topic with --topic.")
    starts, ends = [await _offsets(client, places, which) for which in (EARLIEST, LATEST)]
    if to is not None:
        wanted = await _targets(client, to, starts, ends)
    elif missing := [place for place in places if place not in old]:
        raise Failure("{} has no offset to shift in {}-{}.".format(group, *missing[0]))
    else:
        wanted = {place: old[place] + (shift or 0) for place in places}
    new = {place: min(max(wanted[place], starts[place]), ends[place]) for place in sorted(places)}
    if not dry_run:
        await group_calls.commit(client, group, new)
    rows = [(*place, old.get(place), offset) for place, offset in new.items()]
    if as_json:
        names = ("topic", "partition", "previous", "offset")
        offsets = [dict(zip(names, row, strict=True)) for row in rows]
        print_json({"group": group, "dry_run": dry_run, "offsets": offsets})
    else:
        print_table(["topic", ">partition", ">from", ">to"], rows)
        say("Nothing was changed." if dry_run else f"Moved {group}.", bold=True)


async def _places(client: Client, text: str) -> list[Place]:
    name, _, listed = text.partition(":")
    indexes = {str(p.partition_index) for p in (await find_topic(client, name)).partitions}
    chosen = {each.strip() for each in listed.split(",")} if listed else indexes
    if strays := chosen - indexes:
        raise Failure(f"{name} has no partition {min(strays)!r}.")
    return [(name, int(each)) for each in chosen]


async def _offsets(client: Client, places: list[Place], timestamp: int) -> dict[Place, int]:
    found = await offsets_at(client, places, timestamp)
    if missing := [place for place in places if place not in found]:
        raise Failure("The leader of {}-{} gives no offset. Nothing changed.".format(*missing[0]))
    return found


async def _targets(
    client: Client, to: str, starts: dict[Place, int], ends: dict[Place, int]
) -> dict[Place, int]:
    if to.lower() in ("earliest", "latest"):
        return starts if to.lower() == "earliest" else ends
    if re.fullmatch(r"[0-9]{1,19}", to):
        return dict.fromkeys(ends, int(to))
    try:
        ms = max(int(datetime.fromisoformat(to).timestamp() * 1000), 0)
    except (ValueError, OverflowError):
        message = f"--to takes earliest, latest, an offset or an ISO 8601 time, not {to!r}."
        raise click.UsageError(message) from None
    found = await _offsets(client, list(ends), ms)
    return {place: ends[place] if offset < 0 else offset for place, offset in found.items()}
