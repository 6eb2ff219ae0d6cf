"""`cordwood cleanup`: pauses and resumes retention and compaction."""

import click

from broker.cli.clients.http import Admin, admin_options
from broker.cli.output import json_option, print_json, say
from broker.cli.steering import pause_text


@click.group("cleanup")
def command() -> None:
    """Pause or resume retention and compaction.

    \b
    Example:
      cordwood cleanup pause
    """


@command.command("pause")
@json_option
@admin_options
def pause(admin: Admin, as_json: bool) -> None:
    """Stop deleting, on every broker and across restarts.

    Retention, compaction, the disk budget and the expiry of committed offsets all stop, so the
    disk only fills. Deleting a topic, deleting records and erasing a key still work.

    \b
    Example:
      cordwood cleanup pause
    """
    _steer(admin, "pause", as_json)


@command.command("resume")
@json_option
@admin_options
def resume(admin: Admin, as_json: bool) -> None:
    """Go on after a pause or a restore.

    Whatever has expired is deleted at once. `cordwood explain TOPIC` shows beforehand what that is.

    \b
    Example:
      cordwood cleanup resume
    """
    _steer(admin, "resume", as_json)


def _steer(admin: Admin, action: str, as_json: bool) -> None:
    answer = admin.post(f"/cleanup/{action}", {})
    if as_json:
        print_json(answer)
    else:
        say(pause_text(answer["paused"]) if answer["paused"] else "Cleanup is running.")
