"""`cordwood users`: manages SCRAM users, and adds the first to a stopped broker."""

import asyncio
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from broker.cli import completion
from broker.cli.arguments import confirm, yes_option
from broker.cli.clients import user_calls
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import connection_options, kafka_options, run_connected
from broker.cli.output import Exit, Failure, json_option, not_found, print_json, print_table, say
from broker.cli.settings_options import Load, settings_options
from broker.metadata.store import Changes, StoreUnavailable
from broker.runtime.errors import StartupError
from broker.security.scram import new_credential
from broker.security.tables import CREDENTIALS, SCRAM_MECHANISMS


@click.group("users")
def command() -> None:
    """List, add and remove SCRAM users.

    \b
    Example:
      cordwood users add shop
    """


@command.command("list")
@json_option
@kafka_options
async def list_users(client: Client, as_json: bool) -> None:
    """List the SCRAM users. Those of PLAIN are in the broker's settings.

    \b
    Example:
      cordwood users list
    """
    users = {
        name: [SCRAM_MECHANISMS[code] for code in codes]
        for name, codes in (await user_calls.mechanisms_by_user(client)).items()
    }
    if as_json:
        print_json([{"name": name, "mechanisms": listed} for name, listed in users.items()])
    else:
        print_table(["user", "mechanisms"], ((name, ", ".join(m)) for name, m in users.items()))


@command.command()
@click.argument("name", shell_complete=completion.users)
@settings_options
@json_option
@connection_options
def add(load: Load, name: str, as_json: bool, **connection: Any) -> None:
    """Add the user NAME, or set its password, for both SCRAM mechanisms.

    The password is asked for, or is the first line of standard input. With the FILE or options of
    `cordwood serve`, this changes the files of a stopped broker.

    \b
    Examples:
      cordwood users add admin server.properties
      cordwood users add shop --command-config admin.properties
    """
    if not name or not name.isprintable():
        raise Failure("A user's name must be printable text.", Exit.USAGE)
    where = ""
    if _is_for_a_stopped_broker(list(connection)):
        try:
            where = f" in {_add_to_files(load, name)}"
        except StartupError as error:
            if "in use" not in str(error):
                raise
            raise Failure(f"{error}. To ask that one, give only --bootstrap-server.") from None
    else:
        run_connected(partial(_add_by_request, name=name), connection)
    if as_json:
        print_json({"user": name, "mechanisms": list(SCRAM_MECHANISMS.values())})
    else:
        say(f"Set the password of {name}{where}.")


@command.command()
@click.argument("name", shell_complete=completion.users)
@yes_option
@json_option
@kafka_options
async def remove(client: Client, name: str, yes: bool, as_json: bool) -> None:
    """Remove a user. Its ACLs and quotas stay.

    \b
    Example:
      cordwood users remove shop
    """
    users = await user_calls.mechanisms_by_user(client)
    if name not in users:
        raise not_found("SCRAM user", name, users, "`cordwood users list` shows them all.")
    confirm(f"Remove {name}?", yes)
    await user_calls.remove(client, name, users[name])
    if as_json:
        print_json({"user": name, "removed": True})
    else:
        say(f"Removed {name}.")


def _is_for_a_stopped_broker(connection: list[str]) -> bool:
    """What is typed wins over the environment, in which an image names its settings."""
    ctx = click.get_current_context()

    def given(names: list[str], source: ParameterSource) -> bool:
        return any(ctx.get_parameter_source(each) is source for each in names)

    settings = ["file", "overrides", "from_env"]
    if given(connection, ParameterSource.COMMANDLINE):
        if given(settings, ParameterSource.COMMANDLINE):
            raise click.UsageError("Name a stopped broker's settings or a running one, not both.")
        return False
    return any(ctx.params[each] for each in settings)


async def _add_by_request(client: Client, name: str) -> None:
    await user_calls.set_password(client, name, _read_password())


def _add_to_files(load: Load, name: str) -> Path:
    from broker.replicas import data_directories
    from storage.clock import Clock

    settings = load().settings
    if settings.cordwood_etcd_endpoints:
        raise Failure(
            "A cluster keeps its users in etcd. Ask a running broker, with --bootstrap-server. "
            'The first user comes from the listener\'s sasl.jaas.config (username="..." '
            'password="...").'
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
    return path.parent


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
