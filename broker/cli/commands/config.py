"""`cordwood config`: shows and changes the settings of running brokers, groups and topics."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import click

from broker.cli import completion
from broker.cli.arguments import INT32, Setting
from broker.cli.clients import config_calls
from broker.cli.clients.client import Client
from broker.cli.clients.config_calls import ALL_BROKERS, BROKER, GROUP, SOURCES, TOPIC, Entry
from broker.cli.clients.group_calls import group_ids
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.topic_calls import find_topic
from broker.cli.output import Failure, joined, json_option, not_found, print_json, print_table, say
from broker.config.inert_keys import LIVE_KINDS
from broker.config.settings import DECLARED
from protocol.errors import KafkaError

Whose = int | str | None
Described = Mapping[str, list[Entry]]  # by the resource's name

_ALL_KEYS = "`cordwood config get --all` shows them all."


def whose_options(command: Callable[..., None]) -> Callable[..., None]:
    for flag, kind, complete, text in (
        ("--topic", str, completion.topics, "Of this topic."),
        ("--group", str, completion.groups, "Of this group."),
        ("--broker", INT32, completion.brokers, "Of this broker.  [default: every broker]"),
    ):
        name = "ID" if kind is INT32 else "NAME"
        option = click.option(flag, type=kind, metavar=name, shell_complete=complete, help=text)
        command = option(command)
    return command


@click.group("config")
def command() -> None:
    """Show and change the settings of running brokers, and of groups and topics.

    \b
    Example:
      cordwood config set log.retention.ms=3d
    """


@command.command()
@click.argument("keys", nargs=-1, metavar="[KEY]...", shell_complete=completion.setting_keys)
@whose_options
@click.option("--all", "everything", is_flag=True, help="Show default settings too.")
@json_option
@kafka_options
async def get(
    client: Client, keys: tuple[str, ...], everything: bool, as_json: bool, **whose: Whose
) -> None:
    """Show settings, and where each value comes from. Without a KEY, those that are set.

    \b
    Examples:
      cordwood config get log.retention.ms
      cordwood config get --group billing --all
    """
    kind, name = await _resource(client, **whose)
    described = await _described(client, kind, name)
    _check_keys(kind, keys, described)
    holders: dict[tuple[str, str | None, str, bool], list[str]] = {}
    for holder, entries in described.items():
        for each in entries:
            source = SOURCES.get(each.config_source, "unknown")
            if each.name in keys if keys else everything or source != "default":
                row = each.name, each.value, source, each.is_sensitive
                holders.setdefault(row, []).append(holder)
    for key in set(keys) - {row[0] for row in holders}:  # some are listed only once they are set
        holders[key, None, "default", False] = list(described)
    rows = sorted(holders.items(), key=lambda at: at[0][0])
    if as_json:
        print_json(
            [
                dict(zip(("key", "value", "source", "hidden"), row, strict=True))
                | ({"brokers": list(map(int, names))} if kind == BROKER else {})
                for row, names in rows
            ]
        )
        return
    several = len(described) > 1
    print_table(
        ["setting", *["brokers"] * several, "set for", "value"],
        (
            (key, *[joined(names)] * several, source, "(hidden)" if hidden else value)
            for (key, value, source, hidden), names in rows
        ),
    )


@command.command("set")
@click.argument(
    "settings",
    nargs=-1,
    required=True,
    type=Setting(),
    metavar="KEY=VALUE...",
    shell_complete=completion.setting_keys,
)
@whose_options
@json_option
@kafka_options
async def set_values(
    client: Client, settings: tuple[tuple[str, str], ...], as_json: bool, **whose: Whose
) -> None:
    """Change settings at once. They outlast a restart, and win over the settings file.

    \b
    Examples:
      cordwood config set log.retention.ms=3d log.segment.bytes=256MiB
      cordwood config set --group billing consumer.session.timeout.ms=1m
    """
    await _change(client, dict(settings), as_json, whose)


@command.command()
@click.argument(
    "keys", nargs=-1, required=True, metavar="KEY...", shell_complete=completion.setting_keys
)
@whose_options
@json_option
@kafka_options
async def unset(client: Client, keys: tuple[str, ...], as_json: bool, **whose: Whose) -> None:
    """Undo `config set`.

    \b
    Example:
      cordwood config unset log.retention.ms
    """
    await _change(client, dict.fromkeys(keys), as_json, whose)


async def _change(
    client: Client, changes: Mapping[str, str | None], as_json: bool, whose: Mapping[str, Whose]
) -> None:
    kind, name = await _resource(client, **whose)
    described = await _described(client, kind, name)
    _check_keys(kind, changes, described)
    notes = list(_broker_notes(name, changes, described)) if kind == BROKER else []
    if None in changes.values():
        own = await config_calls.settings_of(client, kind, name)
        level = {TOPIC: "topic", GROUP: "group"}.get(
            kind, "broker, live" if name else "cluster, live"
        )
        were_set = {each.name for each in own if SOURCES.get(each.config_source) == level}
        notes += (f"{key} was not set there." for key in changes if key not in were_set)
    try:
        await config_calls.alter(client, kind, name, changes)
    except KafkaError as error:
        if "Cannot update these configs dynamically" in (error.message or ""):
            raise _not_live((error.message or "").rpartition("[")[2].strip("].")) from None
        raise
    if kind == GROUP and name not in await group_ids(client):
        notes.append(f"There is no group {name!r} yet. This holds once there is.")
    if as_json:
        print_json({**whose, "config": changes, "notes": notes})
        return
    noun = {BROKER: "broker", GROUP: "group", TOPIC: "topic"}[kind]
    target = f"{noun} {name}" if name else "every broker"
    verb = "Unset" if None in changes.values() else "Set"
    say(f"{verb} {', '.join(changes)} for {target}.")
    for note in notes:
        say(note)


def _broker_notes(
    name: str, changes: Mapping[str, str | None], described: Described
) -> Iterator[str]:
    """Why a change may do less than it seems to."""
    for holder, entries in described.items():
        own = (each.name for each in entries if SOURCES.get(each.config_source) == "broker, live")
        for key in changes.keys() & own if name == ALL_BROKERS else ():
            step = f"`cordwood config unset --broker {holder} {key}` removes that."
            yield f"Broker {holder} keeps its own {key}. {step}"
    if any(each.name.startswith("cordwood.") for entries in described.values() for each in entries):
        inert = (key for key, value in changes.items() if value and key not in DECLARED)
        yield from (f"{key} has no effect in cordwood." for key in inert)


def _not_live(key: str) -> Failure:
    step = "Put it in the broker's settings file, and restart the broker."
    if (in_ms := re.sub(r"\.(hours|minutes)$", ".ms", key)) != key and in_ms in DECLARED:
        step = f"Set {in_ms}, which wins over it."
    return Failure(f"{key} cannot change while a broker runs. {step}")


async def _resource(client: Client, broker: Whose, group: Whose, topic: Whose) -> tuple[int, str]:
    given = {BROKER: broker, GROUP: group, TOPIC: topic}
    named = [(kind, str(name)) for kind, name in given.items() if name is not None]
    if len(named) > 1:
        raise click.UsageError("Give only one of --broker, --group and --topic.")
    if group == "":
        raise click.UsageError("--group takes a name that is not empty.")
    if topic is not None:
        await find_topic(client, str(topic))
    return named[0] if named else (BROKER, ALL_BROKERS)


async def _described(client: Client, kind: int, name: str) -> Described:
    is_all = (kind, name) == (BROKER, ALL_BROKERS)
    names = map(str, sorted(await client.brokers())) if is_all else [name]
    return {each: await config_calls.settings_of(client, kind, each) for each in names}


def _check_keys(kind: int, keys: Iterable[str], described: Described) -> None:
    """A broker would keep a misspelt key, as one of a plug-in."""
    known = {each.name for entries in described.values() for each in entries}
    if kind == BROKER:
        known |= DECLARED.keys() | LIVE_KINDS.keys()
    for key in keys:
        if key not in known and not (kind == BROKER and key.startswith("listener.name.")):
            raise not_found("setting", key, known, _ALL_KEYS)
