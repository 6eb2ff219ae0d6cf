"""`cordwood groups`: shows and manages consumer groups and their offsets."""

import click

from broker.cli import completion
from broker.cli.arguments import confirm, yes_option
from broker.cli.clients import group_calls
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.offsets import EARLIEST, LATEST, every_offset_at, offsets_named
from broker.cli.clients.topic_calls import places_of
from broker.cli.output import Failure, counted, json_option, print_json, print_table, say
from broker.coordinators.groups.positions import plan_reset

group_argument = click.argument("group", shell_complete=completion.groups)


@click.group("groups")
def command() -> None:
    """List consumer groups, show their lag, move their offsets, and delete them.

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
@group_argument
@json_option
@kafka_options
async def describe(client: Client, group: str, as_json: bool) -> None:
    """Show a group's position and lag in each partition.

    Where it has committed nothing, the lag is all that the partition holds.

    \b
    Example:
      cordwood groups describe billing
    """
    if not (found := await group_calls.describe(client, group)):
        raise await group_calls.no_such_group(client, group)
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
@group_argument
@click.option(
    "--topic",
    "-t",
    "topics",
    multiple=True,
    metavar="NAME[:0,1]",
    shell_complete=completion.topics,
    help="A topic, or some of its partitions. May be repeated.  [default: where it has offsets]",
)
@click.option(
    "--to",
    metavar="WHERE",
    help="earliest, latest, an offset, a time such as 2026-03-01T12:00Z, or 1h for an hour ago.",
)
@click.option("--shift", type=int, metavar="N", help="Move by this many offsets, such as -100.")
@click.option("--create", is_flag=True, help="Make the group, if there is none.")
@click.option("--dry-run", is_flag=True, help="Show the new offsets, and change nothing.")
@json_option
@kafka_options
async def reset(
    client: Client,
    group: str,
    topics: tuple[str, ...],
    to: str | None,
    shift: int | None,
    create: bool,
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
    if not (found or create):
        raise await group_calls.no_such_group(client, group, "To make a new one, add --create.")
    if found and found.members and not dry_run:
        raise Failure(f"{group} has {counted(len(found.members), 'member')}. Stop them first.")
    old = found.committed() if found else {}
    places = [place for each in topics for place in await places_of(client, each)] or list(old)
    if not places:
        raise Failure(f"{group} has no offsets. Name a topic with --topic.")
    starts, ends = [await every_offset_at(client, places, which) for which in (EARLIEST, LATEST)]
    if to is not None:
        wanted = await offsets_named(client, places, to)
    elif missing := [place for place in places if place not in old]:
        raise Failure("{} has no offset to shift in {}-{}. Use --to.".format(group, *missing[0]))
    else:
        wanted = {place: old[place] + (shift or 0) for place in places}
    new = plan_reset(dict(sorted(wanted.items())), starts, ends)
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


@command.command()
@group_argument
@yes_option
@json_option
@kafka_options
async def delete(client: Client, group: str, yes: bool, as_json: bool) -> None:
    """Delete a group that has no members, and its offsets.

    \b
    Example:
      cordwood groups delete billing --yes
    """
    if group not in await group_calls.group_ids(client):
        raise await group_calls.no_such_group(client, group)
    confirm(f"Delete {group} and its offsets?", yes)
    await group_calls.delete(client, group)
    if as_json:
        print_json({"group": group, "deleted": True})
    else:
        say(f"Deleted {group}.")
