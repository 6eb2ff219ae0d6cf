"""The `cordwood` command."""

import importlib

import click

from cordwood import __version__

# A subcommand is the attribute `command` of its module, which is imported only when it is used.
SUBCOMMANDS = {
    "serve": "broker.cli.serve",
    "demo": "broker.cli.demo",
    "health": "broker.cli.health",
    "topics": "broker.cli.topics",
    "groups": "broker.cli.groups",
    "produce": "broker.cli.produce",
    "consume": "broker.cli.consume",
    "explain": "broker.cli.explain",
    "roll": "broker.cli.roll",
    "expire": "broker.cli.expire",
    "compact": "broker.cli.compact",
    "erase": "broker.cli.erase",
    "dump": "broker.cli.dump",
    "verify": "broker.cli.verify",
    "backup": "broker.cli.backup",
    "import": "broker.cli.importing",
    "users": "broker.cli.users",
    "cluster": "broker.cli.cluster",
    "kafka-topics": "broker.cli.kafka_topics",
    "kafka-broker-api-versions": "broker.cli.kafka_broker_api_versions",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command: click.Command = importlib.import_module(SUBCOMMANDS[cmd_name]).command
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="%(prog)s %(version)s")
def cordwood() -> None:
    """A Kafka broker that you can pip install."""


def main() -> None:
    cordwood(prog_name="cordwood")
