"""`cordwood queues`: shows what share groups have yet to do, and sends dead letters back."""

from typing import Any
from urllib.parse import quote

import click

from broker.cleanup.explain.wording import span_text
from broker.cli.arguments import Whole
from broker.cli.clients.http import Admin, admin_options
from broker.cli.output import counted, json_option, print_json, print_table, say

_HEADINGS = (">waiting", ">in flight", ">backing off", ">dead", ">oldest")


@click.group("queues")
def command() -> None:
    """Show what share groups have yet to do, and send their dead letters back.

    \b
    Example:
      cordwood queues describe mailers
    """


@command.command("list")
@json_option
@admin_options
def list_queues(admin: Admin, as_json: bool) -> None:
    """List the share groups.

    \b
    Example:
      cordwood queues list
    """
    answer = admin.get("/queues")
    if as_json:
        print_json(answer["queues"])
    else:
        rows = ((each["id"], len(each["members"]), *_counts(each)) for each in answer["queues"])
        print_table(["group", ">members", *_HEADINGS], rows)
    if not answer["complete"]:
        say("Some are missing, because a broker did not answer.", err=True)


@command.command()
@click.argument("group")
@json_option
@admin_options
def describe(admin: Admin, group: str, as_json: bool) -> None:
    """Show a share group's records in each partition.

    \b
    Example:
      cordwood queues describe mailers
    """
    queue = admin.get(_path(group))
    if as_json:
        print_json(queue)
        return
    say(f"{group}: {queue['state']}, {counted(len(queue['members']), 'member')}", bold=True)
    print_table(
        ["topic", ">partition", ">start", *_HEADINGS],
        ((p["topic"], p["partition"], p["start_offset"], *_counts(p)) for p in queue["partitions"]),
    )
    if queue["dead_letters"] is not None:
        letters = counted(queue["dead_letters"], "dead letter")
        say(f"{queue['dead_letter_topic']} has {letters} to redrive.")
    elif queue["dead_letter_topic"]:
        say(f"The dead-letter topic {queue['dead_letter_topic']} is missing or has no leader.")


@command.command()
@click.argument("group")
@click.option("--limit", type=Whole(1), help="Send at most this many.")
@json_option
@admin_options
def redrive(admin: Admin, group: str, limit: int | None, as_json: bool) -> None:
    """Write a group's dead letters to their partitions again, as new records.

    Other groups that read those partitions get them too.

    \b
    Example:
      cordwood queues redrive mailers --limit 10
    """
    report = admin.post(f"{_path(group)}/redrive", {"limit": limit})
    if as_json:
        print_json(report)
        return
    say(f"Sent {counted(report['sent'], 'record')} back.")
    if report["skipped"]:
        say(f"Skipped {counted(report['skipped'], 'letter')} whose record or partition is gone.")


def _path(group: str) -> str:
    return f"/queues/{quote(group, safe='', errors='replace')}"


def _counts(each: dict[str, Any]) -> tuple[object, ...]:
    age = None if each["oldest_age_ms"] is None else span_text(each["oldest_age_ms"])
    return each["waiting"], each["in_flight"], each["backing_off"], each["dead"], age
