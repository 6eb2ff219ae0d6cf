"""The arguments of a command that reads a broker's settings."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker.runtime import logs
from broker.runtime.errors import KafkasData, StartupError

if TYPE_CHECKING:
    from broker.config.loading import StaticConfig

Load = Callable[[], "StaticConfig"]


def settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `load`, and shows a StartupError as one line."""

    @click.argument(
        "file",
        required=False,
        envvar="CORDWOOD_CONFIG",
        type=click.Path(readable=False, path_type=Path),
    )
    @click.option(
        "--override",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Set one key. May be repeated.",
    )
    @click.option(
        "--from-env", is_flag=True, envvar="CORDWOOD_FROM_ENV", help="Also read KAFKA_* variables."
    )
    @wraps(command)
    def run(file: Path | None, overrides: tuple[str, ...], from_env: bool, **others: Any) -> None:
        def load() -> "StaticConfig":
            from broker.config import loading

            static = loading.load(
                file, dict(map(_split, overrides)), os.environ if from_env else {}
            )
            logs.configure(static.settings.cordwood_log_level)
            return static

        try:
            command(load, **others)
        except KafkasData as error:
            from broker.kafka_import.advice import import_advice

            advice = import_advice(error.directories, file, from_env)
            raise click.ClickException(logs.printable(advice)) from None
        except StartupError as error:
            raise click.ClickException(logs.printable(str(error))) from None

    return run


def _split(override: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not equals:
        raise StartupError(f"--override takes key=value, but got {override!r}")
    return key.strip(), text
