"""`cordwood backup`."""

import os
import re
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from pathlib import Path

import click

from broker.cleanup.explain.wording import size_text
from broker.cli.clients.http import Admin, admin_options
from broker.cli.output import Exit, Failure, counted, json_option, print_json, say
from broker.metadata.sqlite import FILE_NAME

CHUNK_BYTES = 1 << 20

# A file, perhaps in a partition's folder. No name that the other side sends can lead elsewhere.
_NAME = re.compile(r"(?:[A-Za-z0-9._-]+-[0-9]+/)?[a-z0-9][a-z0-9.-]*")


@click.command("backup")
@click.argument("directory", type=click.Path(path_type=Path))
@json_option
@admin_options
def command(admin: Admin, directory: Path, as_json: bool) -> None:
    """Copy a running broker, as it is at one instant.

    DIRECTORY must be new or empty. It becomes a data directory, with topics, settings, offsets,
    transactions, users and ACLs. To restore it, make it a broker's log.dirs.

    \b
    Example:
      cordwood backup /backups/monday
    """
    with _filling(directory), admin.exchange("/backup", {}, "application/x-tar") as response:
        size = _unpack(response, directory)
    partitions = sum(entry.is_dir() for entry in directory.iterdir())
    if as_json:
        print_json({"directory": str(directory), "partitions": partitions, "bytes": size})
    else:
        say(f"Copied {counted(partitions, 'partition')} ({size_text(size)}) to {directory}.")


@contextmanager
def _filling(directory: Path) -> Iterator[None]:
    """Leaves all of the copy, synced, or nothing."""
    with _writing(directory):
        is_new = not directory.exists()
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if any(directory.iterdir()):
            raise Failure(f"{directory} is not empty, and was left as it is.", Exit.USAGE)
    try:
        yield
        with _writing(directory):
            for folder in (*filter(Path.is_dir, directory.iterdir()), directory):
                _sync(folder)
            with suppress(PermissionError):
                _sync(directory.resolve().parent)
    except BaseException:
        with suppress(OSError):
            for entry in directory.iterdir():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            if is_new:
                directory.rmdir()
        raise


def _unpack(response: HTTPResponse, directory: Path) -> int:
    size, last = 0, None
    with (
        suppress(tarfile.TarError, HTTPException, OSError),
        tarfile.open(fileobj=response, mode="r|", bufsize=tarfile.RECORDSIZE * 8) as archive,
    ):
        for member in archive:
            if not (member.isfile() and _NAME.fullmatch(member.name)):
                raise Failure(f"The backup names {member.name[:300]!r}, which is no data file.")
            _save(archive, member, directory / member.name)
            size, last = size + member.size, member.name
    if last != FILE_NAME:
        message = "The backup was cut short, and nothing was kept. The broker's log may say why."
        raise Failure(message, Exit.UNFINISHED)
    return size


def _save(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    source = archive.extractfile(member)
    assert source is not None
    with _writing(path):
        path.parent.mkdir(0o700, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        while chunk := source.read(CHUNK_BYTES):
            with _writing(path):
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
        with _writing(path):
            os.utime(descriptor, (member.mtime, member.mtime))
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"Cannot write to {path}: {error.strerror}.") from None
