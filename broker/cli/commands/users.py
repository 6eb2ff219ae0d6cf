"""`cordwood users`: adds a SCRAM user to a stopped broker."""

import sys
from pathlib import Path

import click

from broker.cli.output import Exit, Failure, say
from broker.cli.settings_options import Load, settings_options
from broker.metadata.store import Changes, StoreUnavailable
from broker.security.tables import CREDENTIALS, SCRAM_MECHANISMS


@click.group("users")
def command() -> None:
    """Add a SCRAM user to a stopped broker.

    On a running broker, `kafka-configs --entity-type users` manages them.

    \b
    Example:
      cordwood users add admin server.properties
    """


@command.command("add")
@click.argument("name")
@settings_options
def add(load: Load, name: str) -> None:
    """Add the user NAME, or set its password, for both SCRAM mechanisms.

    The broker must be stopped. It is found from the same FILE and options as `cordwood serve`.
    The password is asked for, or is the first line of standard input.

    \b
    Example:
      cordwood users add admin config/server.properties
    """
    import asyncio

    from broker.replicas import data_directories
    from broker.security.scram import new_credential
    from storage.clock import Clock

    if not name or not name.isprintable():
        raise Failure("A user's name must be printable text.", Exit.USAGE)
    settings = load().settings
    if settings.cordwood_etcd_endpoints:
        raise Failure(
            "A cluster keeps its users in etcd. Name the first one in the listener's "
            'sasl.jaas.config (username="..." password="..."), and the broker adds it.'
        )
    password = _read_password()
    changes: dict[str, bytes | None] = {}
    for mechanism in SCRAM_MECHANISMS.values():
        credential = new_credential(name, mechanism, password)
        changes |= CREDENTIALS.put(credential.row, credential)
    with data_directories.claim(settings, Clock()) as directories:
        path = directories.metadata_path
        if not path.exists():
            directories.refuse_strays(None)
        asyncio.run(_write(path, changes))
    say(f"Set the password of {name} in {path.parent}.")


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    try:
        password = sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise Failure("The password on standard input is not UTF-8.", Exit.USAGE) from None
    if not password:
        raise Failure("There is no password on standard input.", Exit.USAGE)
    return password


async def _write(path: Path, changes: Changes) -> None:
    from broker.metadata.sqlite import SqliteStore

    store = SqliteStore(path)
    try:
        await store.write(changes, {})
    except StoreUnavailable as error:
        raise Failure(f"Cannot write to {error}") from None
    finally:
        await store.close()
