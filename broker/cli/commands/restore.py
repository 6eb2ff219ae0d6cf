"""`cordwood restore`: brings data back from a backup."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

import click

from broker.cleanup.explain.wording import size_text
from broker.cli.directory_copy import DirectoryCopy, copying_to
from broker.cli.output import (
    Exit,
    Failure,
    counted,
    json_option,
    print_json,
    print_table,
    say,
    time_text,
)
from broker.cli.units import time_ms
from broker.cli.verification.directory import verify
from broker.cli.verification.findings import Finding
from broker.metadata.restoring import changes_on_restore, topics_in
from broker.metadata.sqlite import FILE_NAME, SqliteStore
from broker.metadata.store import StoreUnavailable
from broker.metadata.topics import Topic
from broker.runtime.errors import StartupError
from broker.runtime.extras import require_extra
from storage.clock import Clock
from storage.directory.directory import LOCK_FILE
from storage.directory.layout import META_FILE, DirectoryRefused, inspect_directory, list_partitions
from storage.fs import platform
from storage.segment.segment import REMOTE


@click.command("restore")
@click.argument("source")
@click.option(
    "--to",
    "directory",
    required=True,
    type=click.Path(path_type=Path),
    help="The data directory to make. It must be new or empty.",
)
@click.option("--at", help="From a bucket: the last point by this time, such as 2026-03-01T12:00Z.")
@click.option("--history", help="From a bucket that holds several histories: which one.")
@click.option("--node", type=int, help="From a cluster's bucket: make this broker's directory.")
@click.option("--download-all", is_flag=True, help="From a bucket: download tiered topics too.")
@click.option("--allow-damage", is_flag=True, help="Keep the copy even if its logs are damaged.")
@json_option
def command(
    source: str,
    directory: Path,
    at: str | None,
    history: str | None,
    node: int | None,
    download_all: bool,
    allow_damage: bool,
    as_json: bool,
) -> None:
    """Make a data directory from a backup, and verify it.

    SOURCE is a bucket's URL, what `cordwood backup` wrote, or a tar file from the HTTP API. It is
    only read. A broker that starts from the new directory deletes nothing until `cordwood cleanup
    resume`.

    \b
    Examples:
      cordwood restore /backups/monday --to /var/lib/cordwood
      cordwood restore s3://backups/orders --to /var/lib/cordwood --at 15m
    """
    is_bucket, at_ms, point_ms = "://" in source, time_ms(at) if at else None, None
    if at is not None and at_ms is None:
        raise click.UsageError(f"--at takes a time such as 2026-03-01T12:00Z or 15m, not {at!r}.")
    if not is_bucket and (at, history, node) != (None, None, None):
        raise click.UsageError("--at, --history and --node need a bucket's URL.")
    if directory.resolve().is_relative_to(Path(source.removeprefix("file://")).resolve()):
        raise Failure(f"{directory} is inside {source}, which has to stay as it is.", Exit.USAGE)
    with copying_to(directory) as copy:
        if is_bucket:
            _require_bucket_extra()
            from broker.cli.bucket_copy import Wanted, copy_point

            wanted = Wanted(history, at_ms, node, download_all, allow_damage)
            (point_ms, missing), was_running = copy_point(source, wanted, copy), False
        else:
            was_running = _fetch(Path(source), copy)
            missing = _missing(asyncio.run(_prepare_metadata(source, copy)), directory)
        copy.finish()
        node_id, found = _node_id(source, directory), verify(directory)
        # What a crash leaves is damage in a backup, which was written whole.
        problems = found.damage + ([] if was_running else found.notes) + missing
        damage = [Finding(os.path.relpath(each.file, directory), each.problem) for each in problems]
        if damage and not (as_json and allow_damage):
            print_table(["file", "problem"], ((each.file, each.problem) for each in damage))
        if damage and not allow_damage:
            message = f"{source} is damaged, and nothing was kept. --allow-damage keeps the rest."
            raise Failure(message, Exit.DAMAGED)
    if as_json:
        facts = {"partitions": found.partitions, "records": found.records, "bytes": copy.size}
        facts |= {} if point_ms is None else {"point_ms": point_ms}
        print_json({"directory": str(directory), "node_id": node_id, **facts, "damage": damage})
        return
    say(
        f"Restored {counted(found.partitions, 'partition')} and {counted(found.records, 'record')} "
        f"({size_text(copy.size)}): {counted(len(damage), 'problem') if damage else 'no damage'}.",
        bold=True,
    )
    if point_ms is not None:
        say(f"It is the point of {time_text(point_ms)}.")
    if point_ms is not None and node is not None:
        say(f"Restore each other broker with --at {time_text(point_ms)}.")
        say("Then run `cordwood cluster recover` on each, with an empty etcd.")
    say(f"Start a broker with log.dirs={directory} and node.id={node_id}, and restart its clients.")
    if any(directory.glob(f"*/*{REMOTE}")):
        say(
            "Give it the same cordwood.bucket.url: tiered records stay there, and were not counted."
        )
    say("It deletes nothing until you run `cordwood cleanup resume`.")


def _require_bucket_extra() -> None:
    try:
        require_extra("bucket", "A restore from a bucket")
    except StartupError as error:
        raise Failure(str(error)) from None


def _fetch(source: Path, copy: DirectoryCopy) -> bool:
    """Returns whether the source is what a running broker left, as in a file system's snapshot."""
    try:
        if source.is_dir():
            _check_directory(source)
            copy.add_directory(source)
            return (source / LOCK_FILE).exists()
        with source.open("rb") as stream:
            if not copy.add_archive(stream):
                message = f"{source} was cut short, or is not a tar file from the HTTP API."
                raise Failure(message, Exit.DAMAGED)
        return False
    except OSError as error:
        raise Failure(f"Cannot read {error.filename or source}: {error.strerror}.") from None


def _check_directory(source: Path) -> None:
    if any(source.glob("*/points/")):
        raise Failure(f"{source} is a bucket. Name it {source.absolute().as_uri()}.", Exit.USAGE)
    if missing := sorted({META_FILE, FILE_NAME}.difference(os.listdir(source))):
        raise Failure(f"{source} is not a whole backup: it has no {missing[0]}.", Exit.DAMAGED)
    with suppress(OSError), (source / LOCK_FILE).open("r+b") as lock:
        if not platform.try_lock(lock.fileno()):
            raise Failure(f"{source} is in use by a broker. Copy that with `cordwood backup`.")


async def _prepare_metadata(source: str, copy: DirectoryCopy) -> list[Topic]:
    store = SqliteStore(copy.metadata_path)
    try:
        rows = (await store.list("")).changes
        topics = topics_in(rows)
        if not rows and list_partitions(str(copy.path)):
            raise ValueError("it is empty")
        await store.write(changes_on_restore(rows, Clock().real_ms()), {})
    except (StoreUnavailable, ValueError) as error:
        message = f"The metadata of {source} cannot be restored: {error.__cause__ or error}."
        raise Failure(message, Exit.DAMAGED) from None
    finally:
        await store.close()
    return topics


def _node_id(source: str, directory: Path) -> int | None:
    try:
        return inspect_directory(str(directory)).node_id
    except DirectoryRefused as refusal:
        raise Failure(str(refusal).replace(str(directory), source, 1), Exit.DAMAGED) from None


def _missing(topics: list[Topic], directory: Path) -> list[Finding]:
    folders = (directory / f"{t.name}-{n}" for t in topics for n in range(len(t.partitions)))
    return [Finding(str(folder), "it is missing") for folder in folders if not folder.exists()]
