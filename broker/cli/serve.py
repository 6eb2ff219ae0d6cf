"""`cordwood serve`."""

import os
from pathlib import Path

import click

from broker import logs
from broker.errors import StartupError


@click.command("serve")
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
def command(file: Path | None, overrides: tuple[str, ...], from_env: bool) -> None:
    """Run the broker, with the settings in FILE (a Kafka server.properties).

    Overrides come first, then the environment, the file and the defaults. By default the broker
    listens on localhost:9092 and keeps its data in ./cordwood-data.
    """
    from broker.config.loading import load
    from broker.config.report import report

    try:
        static = load(file, dict(map(_split, overrides)), os.environ if from_env else {})
        logs.configure(static.settings.cordwood_log_level)
        report(static)
        from broker.daemon import run

        run(static)
    except StartupError as error:
        raise click.ClickException(logs.printable(str(error))) from None


def _split(override: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not equals:
        raise StartupError(f"--override takes key=value, but got {override!r}")
    return key.strip(), text
