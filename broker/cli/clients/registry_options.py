"""The options that say how to reach a schema registry. Its client loads only if it is used."""

import functools
from collections.abc import Callable
from typing import Any

import click
from msgspec import Struct

DEFAULT_URL = "http://127.0.0.1:8081"

_PEM = click.Path(exists=True, dir_okay=False)


class RegistryFlags(Struct, frozen=True):
    url: str | None
    token: str | None
    ca: str | None
    cert: str | None


def registry_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `RegistryFlags`, as `registry`."""

    @click.option(
        "--registry",
        "registry_url",
        envvar="CORDWOOD_REGISTRY",
        metavar="URL",
        show_envvar=True,
        help=f"The schema registry, such as {DEFAULT_URL}. It may have USER:PASSWORD@.",
    )
    @click.option(
        "--registry-token",
        envvar="CORDWOOD_REGISTRY_TOKEN",
        show_envvar=True,
        help="An OAuth token for it.",
    )
    @click.option("--registry-ca", type=_PEM, help="The certificates that vouch for it.")
    @click.option("--registry-cert", type=_PEM, help="Your own key and certificate for it.")
    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        flags = [given.pop(f"registry_{name}") for name in RegistryFlags.__struct_fields__]
        command(registry=RegistryFlags(*flags), **given)

    return with_flags
