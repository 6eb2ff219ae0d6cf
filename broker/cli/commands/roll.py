"""`cordwood roll`: closes a topic's active segments, so that cleanup can reach them."""

import click

from broker.cli.arguments import partition_option
from broker.cli.clients.http import Admin, admin_options
from broker.cli.output import json_option
from broker.cli.steering import steer


@click.command("roll")
@click.argument("topic")
@partition_option
@json_option
@admin_options
def command(admin: Admin, topic: str, partition: int | None, as_json: bool) -> None:
    """Close a topic's active segments now.

    Cleanup works on closed segments. An empty segment is left as it is.

    \b
    Example:
      cordwood roll orders --partition 0
    """
    steer(admin, topic, "roll", {"partition": partition}, as_json)
