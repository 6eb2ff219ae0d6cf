"""`cordwood expire`: applies a topic's retention now."""

import click

from broker.cli.arguments import partition_option
from broker.cli.clients.http import Admin, admin_options
from broker.cli.output import json_option
from broker.cli.steering import steer


@click.command("expire")
@click.argument("topic")
@partition_option
@json_option
@admin_options
def command(admin: Admin, topic: str, partition: int | None, as_json: bool) -> None:
    """Apply a topic's retention now.

    Deletes the segments that the next retention check would delete.

    \b
    Example:
      cordwood expire orders
    """
    steer(admin, topic, "expire", {"partition": partition}, as_json)
