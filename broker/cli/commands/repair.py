"""`cordwood repair`: accepts a loss that nothing can make good."""

import click

from broker.cli.arguments import Whole
from broker.cli.clients.http import Admin, admin_options, topic_path
from broker.cli.output import Exit, Failure, json_option, print_json, say


@click.command("repair")
@click.argument("topic", required=False)
@click.option("--partition", "-p", type=Whole(0), help="The partition that has a loss.")
@click.option("--journal", is_flag=True, help="For a damaged journal, in place of a partition.")
@click.option("--accept-loss", is_flag=True, help="Give up on the records that are lost.")
@json_option
@admin_options
def command(
    admin: Admin,
    topic: str | None,
    partition: int | None,
    journal: bool,
    accept_loss: bool,
    as_json: bool,
) -> None:
    """Accept that a partition has lost records.

    The broker then stops reporting the loss. A partition whose folder is gone comes back empty,
    above every offset that it is known to have given out. `cordwood health --strict` lists the
    losses.

    \b
    Example:
      cordwood repair orders --partition 0 --accept-loss
    """
    if not (topic is None) == (partition is None) == journal:
        raise Failure("Give a TOPIC with --partition, or else --journal.", Exit.USAGE)
    if not accept_loss:
        message = "The broker repairs what it can by itself. For the rest, add --accept-loss."
        raise Failure(message, Exit.USAGE)
    if topic is None:
        answer = admin.post("/journal/accept-loss", {})
    else:
        answer = admin.post(topic_path(topic, "accept-loss"), {"partition": partition})
    if as_json:
        print_json(answer)
    else:
        for line in [f"Accepted: {each}." for each in answer["accepted"]] or ["Nothing is lost."]:
            say(line)
