"""What the commands that speak Kafka share: their options, and how they fail."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker.cli.clients.advice import describe
from broker.cli.output import Exit, Failure
from protocol.errors import KafkaError, UnencodableMessage

if TYPE_CHECKING:
    from broker.cli.clients.client import Client

DEFAULT_BOOTSTRAP = "localhost:9092"

Command = Callable[..., Coroutine[Any, Any, None]]

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS = (
    click.option(
        "--bootstrap-server",
        "-b",
        envvar="CORDWOOD_BOOTSTRAP",
        show_envvar=True,
        metavar="HOST:PORT",
        help=f"The broker, or several with commas.  [default: {DEFAULT_BOOTSTRAP}]",
    ),
    click.option(
        "--command-config",
        type=_FILE,
        envvar="CORDWOOD_COMMAND_CONFIG",
        show_envvar=True,
        help="Client properties, as for Kafka's tools.",
    ),
    click.option("--tls", is_flag=True, help="Use TLS. The next three imply it."),
    click.option("--ca-file", type=_FILE, help="Certificates to trust, as PEM."),
    click.option("--cert-file", type=_FILE, help="The client's certificate, as PEM."),
    click.option("--key-file", type=_FILE, help="Its key, if that is in a file of its own."),
    click.option("--sasl-username", metavar="NAME", help="Log in as this user."),
    click.option("--sasl-password", envvar="CORDWOOD_SASL_PASSWORD", show_envvar=True),
    click.option(
        "--sasl-mechanism",
        metavar="NAME",
        help="PLAIN (the default), SCRAM-SHA-256 or SCRAM-SHA-512.",
    ),
    click.option(
        "--sasl-token",
        envvar="CORDWOOD_SASL_TOKEN",
        show_envvar=True,
        help="Log in with this OAuth token.",
    ),
    click.option("--sasl-token-file", type=_FILE, help="A file with one, read at each login."),
)


def kafka_options(command: Command, *, wait_seconds: float = 0) -> Callable[..., None]:
    """Runs an async command, and gives it a connected `Client` as `client`.

    `wait_seconds` is how long to keep trying a broker that is not up yet.
    """

    @functools.wraps(command)
    def with_client(**given: Any) -> None:
        run_connected(command, given, wait_seconds)

    return connection_options(with_client)


def connection_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def run_connected(command: Command, given: dict[str, Any], wait_seconds: float = 0) -> None:
    client = client_from(given)
    asyncio.run(_run(client, wait_seconds, lambda: command(client=client, **given)))


def client_from(given: dict[str, Any]) -> "Client":
    """Takes the options above out of `given`."""
    from broker.cli.clients.client import Client
    from broker.cli.clients.client_settings import Flags, client_settings

    flags = Flags(**{name: given.pop(name, None) for name in Flags.__struct_fields__})
    return Client(*client_settings(flags, DEFAULT_BOOTSTRAP))


async def _run(
    client: "Client", wait_seconds: float, work: Callable[[], Coroutine[Any, Any, None]]
) -> None:
    try:
        await client.open(wait_seconds)
        await work()
    except KafkaError as error:
        denied = error.code.name.endswith("AUTHORIZATION_FAILED")
        raise Failure(describe(error), Exit.DENIED if denied else Exit.REFUSED) from None
    except (UnencodableMessage, UnicodeError):
        message = "Kafka's protocol cannot carry that: a name is too long or is not UTF-8"
        raise Failure(f"{message}, or a number is too large.", Exit.USAGE) from None
    finally:
        client.close()
