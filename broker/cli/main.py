"""The `cordwood` command."""

import importlib

import click

from cordwood import __version__

# A subcommand is the attribute `command` of its module, which is imported only when it is used.
SUBCOMMANDS = {
    "serve": "broker.cli.commands.serve",
    "demo": "broker.cli.commands.demo",
    "health": "broker.cli.commands.health",
    "topics": "broker.cli.commands.topics",
    "groups": "broker.cli.commands.groups",
    "queues": "broker.cli.commands.queues",
    "transactions": "broker.cli.commands.transactions",
    "produce": "broker.cli.commands.produce",
    "consume": "broker.cli.commands.consume",
    "schemas": "broker.cli.commands.schemas",
    "explain": "broker.cli.commands.explain",
    "roll": "broker.cli.commands.roll",
    "expire": "broker.cli.commands.expire",
    "compact": "broker.cli.commands.compact",
    "erase": "broker.cli.commands.erase",
    "cleanup": "broker.cli.commands.cleanup",
    "dump": "broker.cli.commands.dump",
    "verify": "broker.cli.commands.verify",
    "repair": "broker.cli.commands.repair",
    "backup": "broker.cli.commands.backup",
    "restore": "broker.cli.commands.restore",
    "import": "broker.cli.commands.kafka_import",
    "config": "broker.cli.commands.config",
    "users": "broker.cli.commands.users",
    "acls": "broker.cli.commands.acls",
    "quotas": "broker.cli.commands.quotas",
    "cluster": "broker.cli.commands.cluster",
    "kafka-topics": "broker.cli.compat.kafka_topics",
    "kafka-broker-api-versions": "broker.cli.compat.kafka_broker_api_versions",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command: click.Command = importlib.import_module(SUBCOMMANDS[cmd_name]).command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """click suggests only commands that are loaded."""
        if args[0] not in SUBCOMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for nearest in get_close_matches(args[0][:100], SUBCOMMANDS, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {nearest!r}?")
        return super().resolve_command(ctx, args)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="%(prog)s %(version)s")
def cordwood() -> None:
    """A Kafka broker that you can pip install."""


def main() -> None:
    cordwood(prog_name="cordwood")
