"""`cordwood quotas`: limits the rates of users, client ids and addresses."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import click

from broker.cleanup.explain.wording import size_text
from broker.cli import completion
from broker.cli.arguments import Setting
from broker.cli.clients.client import Client, check
from broker.cli.clients.kafka import kafka_options
from broker.cli.output import Failure, json_option, not_found, print_json, print_table, say
from protocol.messages.alter_client_quotas import (
    Alteration,
    AlterClientQuotasRequest,
    EntityData,
    OpData,
)
from protocol.messages.describe_client_quotas import DescribeClientQuotasRequest

Entity = dict[str, str | None]  # names by type; None is the type's default

TYPES = ("user", "client-id", "ip")
KEYS = (
    "producer_byte_rate",
    "consumer_byte_rate",
    "request_percentage",
    "controller_mutation_rate",
    "connection_creation_rate",
)


def _complete_key(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    return [key for key in KEYS if key.startswith(typed)]


def entity_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command an `Entity`, as `entity`."""

    @click.option("--user", metavar="NAME", shell_complete=completion.users)
    @click.option("--client-id", metavar="NAME", help="Alone, or together with a user.")
    @click.option("--ip", metavar="ADDRESS")
    @click.option(
        "--default",
        "defaults",
        type=click.Choice(TYPES),
        multiple=True,
        help="Each one of these that has no quota of its own.",
    )
    @functools.wraps(command)
    def with_entity(defaults: tuple[str, ...], **given: Any) -> None:
        entity: Entity = {}
        for kind in TYPES:
            name = given.pop(kind.replace("-", "_"))
            if name is not None and kind in defaults:
                raise click.UsageError(f"Give --{kind} or --default {kind}, not both.")
            if name is not None or kind in defaults:
                entity[kind] = name
        command(entity=entity, **given)

    return with_entity


@click.group("quotas")
def command() -> None:
    """List, set and remove clients' quotas.

    \b
    Example:
      cordwood quotas set --user shop producer_byte_rate=10MiB
    """


@command.command("list")
@entity_options
@json_option
@kafka_options
async def list_quotas(client: Client, entity: Entity, as_json: bool) -> None:
    """List the quotas, or those that name a user, a client id or an address.

    \b
    Example:
      cordwood quotas list --user shop
    """
    found = [each for each in await _all_quotas(client) if entity.items() <= each[0].items()]
    if as_json:
        print_json([{"entity": whose, "quotas": rates} for whose, rates in found])
        return
    print_table(
        ["for", "quota", ">limit"],
        (
            (_text(whose), key, f"{size_text(int(rate))}/s" if "byte" in key else f"{rate:g}")
            for whose, rates in found
            for key, rate in rates.items()
        ),
    )


@command.command("set")
@click.argument(
    "quotas",
    nargs=-1,
    required=True,
    type=Setting(),
    metavar="KEY=RATE...",
    shell_complete=_complete_key,
)
@entity_options
@json_option
@kafka_options
async def set_quotas(
    client: Client, quotas: tuple[tuple[str, str], ...], entity: Entity, as_json: bool
) -> None:
    """Set quotas, as rates a second on each broker.

    The keys are producer_byte_rate, consumer_byte_rate, request_percentage and
    controller_mutation_rate, and for an address connection_creation_rate.

    \b
    Examples:
      cordwood quotas set --user shop producer_byte_rate=10MiB
      cordwood quotas set --default client-id consumer_byte_rate=50MB
    """
    rates = {key: _rate(key, text) for key, text in quotas}
    await _alter(client, entity, rates)
    if as_json:
        print_json({"entity": entity, "quotas": rates})
    else:
        say(f"Set {', '.join(rates)} for {_text(entity)}.")


@command.command()
@click.argument("keys", nargs=-1, metavar="[KEY]...", shell_complete=_complete_key)
@entity_options
@json_option
@kafka_options
async def remove(client: Client, keys: tuple[str, ...], entity: Entity, as_json: bool) -> None:
    """Remove some quotas, or without a KEY all that are set for exactly those options.

    \b
    Example:
      cordwood quotas remove --user shop producer_byte_rate
    """
    rates = next((rates for whose, rates in await _all_quotas(client) if whose == entity), {})
    if entity and not (rates and rates.keys() >= set(keys)):
        missing = next((key for key in keys if key not in rates), "quota")
        raise Failure(f"No {missing} is set for {_text(entity)}. See `cordwood quotas list`.")
    removed = list(keys or rates)
    await _alter(client, entity, dict.fromkeys(removed))
    if as_json:
        print_json({"entity": entity, "removed": removed})
    else:
        say(f"Removed {', '.join(removed)} for {_text(entity)}.")


async def _all_quotas(client: Client) -> list[tuple[Entity, dict[str, float]]]:
    check(response := await client.call(DescribeClientQuotasRequest()))
    found = [
        (
            {part.entity_type: part.entity_name for part in entry.entity},
            dict(sorted((each.key, each.value) for each in entry.values)),
        )
        for entry in response.entries or ()
    ]
    return sorted(found, key=lambda each: _text(each[0]))


async def _alter(client: Client, entity: Entity, rates: Mapping[str, float | None]) -> None:
    if not entity:
        raise click.UsageError("Say for whom, with --user, --client-id, --ip or --default.")
    parts = [EntityData(*each) for each in entity.items()]
    ops = [OpData(key, rate or 0.0, rate is None) for key, rate in rates.items()]
    check((await client.call(AlterClientQuotasRequest([Alteration(parts, ops)]))).entries[0])


def _rate(key: str, text: str) -> float:
    if key not in KEYS:
        raise not_found("quota", key, KEYS, "`cordwood quotas set --help` lists them.")
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not 0 < rate < math.inf:
        raise click.UsageError(f"{key} takes a number above 0, not {text!r}.")
    return rate


def _text(entity: Entity) -> str:
    names = ((kind, entity[kind]) for kind in TYPES if kind in entity)
    return " with ".join(
        f"each {kind}" if name is None else f"{kind} {name}" for kind, name in names
    )
