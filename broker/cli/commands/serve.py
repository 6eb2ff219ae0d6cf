"""`cordwood serve`: runs a broker."""

import gc

import click

from broker.cli.settings_options import Load, settings_options


@click.command("serve")
@settings_options
def command(load: Load) -> None:
    """Run the broker, with the settings in FILE (a Kafka server.properties).

    Overrides come first, then the environment, the file and the defaults. By default the broker
    listens on localhost:9092 and keeps its data in ./cordwood-data.

    \b
    Example:
      cordwood serve config/server.properties --override num.partitions=3
    """
    gc.disable()  # until it is ready: a start makes many objects, and hardly any garbage
    from broker.config.report import report

    report(static := load())
    from broker.server import run

    run(static, load)
