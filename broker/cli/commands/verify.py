"""`cordwood verify`: checks a data directory's files, or has a running broker check its own."""

from pathlib import Path

import click

from broker.cleanup.explain.wording import size_text
from broker.cli.clients.http import Admin, admin_options
from broker.cli.output import (
    Exit,
    Failure,
    counted,
    json_option,
    print_json,
    print_table,
    progress_bar,
    say,
)
from broker.cli.verification.directory import verify


@click.command("verify")
@click.argument(
    "directory", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--deep", is_flag=True, help="Also decompress and parse every record.")
@click.option("--online", is_flag=True, help="Have a running broker check and repair its logs.")
@json_option
@admin_options
def command(admin: Admin, directory: Path | None, deep: bool, online: bool, as_json: bool) -> None:
    """Check the files of a data directory, or of one partition.

    It checks every batch, index and checkpoint, the journal and the metadata, and that nothing is
    missing. With a DIRECTORY it needs no broker and changes nothing. The exit code is 5 if anything
    is damaged or lost.

    \b
    Examples:
      cordwood verify cordwood-data
      cordwood verify --online
    """
    if online == (directory is not None) or (online and deep):
        raise Failure("Give a DIRECTORY, perhaps with --deep, or else --online.", Exit.USAGE)
    if _offline(directory, deep, as_json) if directory else _online(admin, as_json):
        raise click.exceptions.Exit(Exit.DAMAGED)


def _offline(directory: Path, deep: bool, as_json: bool) -> int:
    """Returns the number of problems, as `_online` does."""
    found = verify(directory, deep=deep)
    if as_json:
        print_json(found)
    else:
        rows = [("damage", each.file, each.problem) for each in found.damage]
        if rows := rows + [("note", each.file, each.problem) for each in found.notes]:
            print_table(["kind", "file", "problem"], rows)
        counts = counted(found.segments, "segment"), counted(found.records, "record")
        _say_total(found.partitions, [*counts, size_text(found.size)], len(found.damage))
    return len(found.damage)


def _online(admin: Admin, as_json: bool) -> int:
    with progress_bar("verify") as progress:
        report = admin.carry_out("/verify", {}, progress)
    problems = [each["text"] for each in report["reasons"]]
    unwell = {f"{each['topic']}-{each['partition']}" for each in report["reasons"]}
    problems += [
        f"{name} was damaged, and has been repaired."
        for name in report["repaired"]
        if name not in unwell
    ]
    if as_json:
        print_json(report)
    else:
        for problem in problems:
            say(problem)
        _say_total(report["partitions"], [size_text(report["size"])], len(problems))
    return len(problems)


def _say_total(partitions: int, facts: list[str], problems: int) -> None:
    verdict = counted(problems, "problem") if problems else "no damage"
    say(f"{', '.join([counted(partitions, 'partition'), *facts])}: {verdict}.", bold=True)
