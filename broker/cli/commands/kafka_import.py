"""`cordwood import`: makes a data directory from those of a stopped Apache Kafka."""

import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from broker.cleanup.explain.wording import size_text
from broker.cli.arguments import INT32
from broker.cli.output import Failure, counted, json_option, print_json, say
from broker.runtime.errors import StartupError

if TYPE_CHECKING:
    from broker.kafka_import.plan import Plan

NAMES_SHOWN = 10

_PATH = click.Path(readable=False, path_type=Path)


@click.command("import")
@click.argument("sources", nargs=-1, required=True, metavar="KAFKA_DIR...", type=_PATH)
@click.option("--to", required=True, metavar="DIR", type=_PATH, help="A new or empty directory.")
@click.option("--config", metavar="FILE", type=_PATH, help="Kafka's server.properties.")
@click.option(
    "--from-env",
    is_flag=True,
    envvar="CORDWOOD_FROM_ENV",
    help="Kafka had its settings from the KAFKA_* variables that are set now.",
)
@click.option("--node-id", type=INT32, help="Instead of Kafka's node.id.")
@json_option
def command(
    sources: tuple[Path, ...],
    to: Path,
    config: Path | None,
    from_env: bool,
    node_id: int | None,
    as_json: bool,
) -> None:
    """Copy the data of a stopped, single-node Apache Kafka.

    Name all of its log.dirs, and its metadata.log.dir if it has one. They are only read. Topics,
    settings, group offsets, transactions, ACLs and users are copied.

    Only Kafka's settings say which cleanup its topics had by default. Without them, those topics
    are set to keep their records.

    \b
    Example:
      cordwood import /var/lib/kafka --to /var/lib/cordwood --config /etc/kafka/server.properties
    """
    from broker.kafka_import.errors import ImportRefused
    from broker.kafka_import.metadata_log import read_metadata_log
    from broker.kafka_import.plan import Plan
    from broker.kafka_import.replay import KafkaMetadata
    from broker.kafka_import.settings import are_kafkas, gather
    from broker.kafka_import.source import open_source
    from broker.kafka_import.target import write_target

    try:
        settings = gather(config, os.environ if from_env else {})
        with open_source(sources) as source:
            plan = Plan(
                source,
                KafkaMetadata(read_metadata_log(source.metadata_folder)),
                settings if config or are_kafkas(settings) else None,
                source.node_id if node_id is None else node_id,
            )
            write_target(to, source, plan)
    except (ImportRefused, StartupError) as error:
        raise Failure(str(error)) from None
    (_print_facts if as_json else _tell)(plan, to.absolute())


def _users(plan: "Plan") -> int:
    return len({credential.user for credential in plan.credentials})


def _print_facts(plan: "Plan", target: Path) -> None:
    print_json(
        {
            "directory": str(target),
            "cluster_id": plan.cluster_id,
            "node_id": plan.node_id,
            "topics": len(plan.topics),
            "partitions": len(plan.partitions),
            "bytes": plan.size,
            "acls": len(plan.acls),
            "users": _users(plan),
            "added_settings": plan.added_settings,
            "empty_partitions": list(map(str, plan.empty_partitions)),
            "left_out": plan.left_out,
        }
    )


def _tell(plan: "Plan", target: Path) -> None:
    say(
        f"Copied {counted(len(plan.topics), 'topic')} ({size_text(plan.size)}), "
        f"{counted(len(plan.acls), 'ACL')} and {counted(_users(plan), 'user')} to {target}."
    )
    for what in plan.left_out:
        say(f"Left out: {what}.")
    if plan.empty_partitions:
        say(f"Kafka had no files for {_some(list(map(str, plan.empty_partitions)))}.")
    _tell_added_settings(plan)
    if plan.acls:
        say("The ACLs apply only with Kafka's authorizer.class.name and super.users.")
    say(f"Start cordwood with log.dirs={target} and node.id={plan.node_id}", bold=True)


def _tell_added_settings(plan: "Plan") -> None:
    topics = defaultdict[str, list[str]](list)
    for topic, added in plan.added_settings.items():
        topics[", ".join(map("=".join, added.items()))].append(topic)
    why = "from Kafka's defaults" if plan.knows_defaults else "so that nothing expires"
    for settings, names in topics.items():
        say(f"Set {settings} on {_some(names)}, {why}.")
    if topics and not plan.knows_defaults:
        say(
            "Kafka's own defaults are not in its data. Import with --config to use them, "
            "or change these with `cordwood topics alter`."
        )


def _some(names: list[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(sorted(names)[:NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
