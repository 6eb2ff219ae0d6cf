"""`cordwood backup`: saves a copy of a running broker's data."""

from pathlib import Path

import click

from broker.cleanup.explain.wording import size_text
from broker.cli.clients.http import Admin, admin_options
from broker.cli.directory_copy import copying_to
from broker.cli.output import Exit, Failure, counted, json_option, print_json, say
from storage.directory.layout import list_partitions


@click.command("backup")
@click.argument("directory", type=click.Path(path_type=Path))
@json_option
@admin_options
def command(admin: Admin, directory: Path, as_json: bool) -> None:
    """Copy a running broker, as it is at one instant.

    DIRECTORY must be new or empty. It gets the topics, settings, offsets, transactions, users and
    ACLs. `cordwood restore` makes a broker's data directory from it.

    \b
    Example:
      cordwood backup /backups/monday
    """
    with copying_to(directory) as copy:
        with admin.exchange("/backup", {}, "application/x-tar") as response:
            is_whole = copy.add_archive(response)
        if not is_whole:
            message = "The backup was cut short, and nothing was kept. See the broker's log."
            raise Failure(message, Exit.UNFINISHED)
        copy.finish()
    partitions, size = len(list_partitions(str(directory))), copy.size
    if as_json:
        print_json({"directory": str(directory), "partitions": partitions, "bytes": size})
    else:
        say(f"Copied {counted(partitions, 'partition')} ({size_text(size)}) to {directory}.")
