"""`cordwood compact`: compacts a topic now."""

import click

from broker.cli.arguments import partition_option
from broker.cli.clients.http import Admin, admin_options
from broker.cli.output import json_option
from broker.cli.steering import steer


@click.command("compact")
@click.argument("topic")
@partition_option
@json_option
@admin_options
def command(admin: Admin, topic: str, partition: int | None, as_json: bool) -> None:
    """Compact a topic now.

    Rolls first, and ignores the dirty ratio. min.compaction.lag.ms and
    delete.retention.ms still hold.

    \b
    Example:
      cordwood compact users
    """
    steer(admin, topic, "compact", {"partition": partition}, as_json)
