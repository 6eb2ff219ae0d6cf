"""`cordwood transactions`: finds what holds readers back, and aborts it."""

import click

from broker.cleanup.explain.wording import span_text
from broker.cli import completion
from broker.cli.arguments import confirm, yes_option
from broker.cli.clients import transaction_calls
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.transaction_calls import HANGING, ONGOING, UNKNOWN, Transaction
from broker.cli.output import Failure, json_option, not_found, print_json, print_table, say

_LIST = "`cordwood transactions list --all` shows them all."

id_argument = click.argument(
    "name", required=False, metavar="[ID]", shell_complete=completion.transactional_ids
)
producer_option = click.option(
    "--producer-id", type=int, metavar="N", help="In place of ID, which a hanging one lacks."
)


@click.group("transactions")
def command() -> None:
    """List, describe and abort transactions.

    \b
    Example:
      cordwood transactions list
    """


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Include ids with nothing open.")
@json_option
@kafka_options
async def list_transactions(client: Client, everything: bool, as_json: bool) -> None:
    """List the open transactions, oldest first, with the partitions that each holds back.

    \b
    Example:
      cordwood transactions list
    """
    found = await transaction_calls.all_transactions(client)
    shown = [each for each in found if everything or each.partitions]
    if as_json:
        print_json(shown)
        return
    print_table(
        ["id", ">producer", "state", ">age", "holds back"],
        ((t.id, t.producer_id, t.state, _age_text(t), _holding(t) or None) for t in shown),
    )


@command.command()
@id_argument
@producer_option
@json_option
@kafka_options
async def describe(
    client: Client, name: str | None, producer_id: int | None, as_json: bool
) -> None:
    """Show where a transaction began in each partition, and how many offsets wait for it.

    \b
    Example:
      cordwood transactions describe payments-1
    """
    found = await _find(client, name, producer_id)
    if as_json:
        print_json(found)
        return
    facts = [found.state, f"producer {found.producer_id}", f"epoch {found.producer_epoch}"]
    if found.age_ms is not None:
        facts.append(f"{'open' if found.id else 'silent'} for {_age_text(found)}")
    if found.timeout_ms:
        facts.append(f"times out after {span_text(found.timeout_ms)}")
    say(f"{found.id or 'No id'}: {', '.join(facts)}", bold=True)
    if found.partitions:
        print_table(
            ["topic", ">partition", ">first offset", ">held back"],
            ((p.topic, p.partition, p.first_offset, p.held_back) for p in found.partitions),
        )


@command.command()
@id_argument
@producer_option
@yes_option
@json_option
@kafka_options
async def abort(
    client: Client, name: str | None, producer_id: int | None, yes: bool, as_json: bool
) -> None:
    """Abort an open transaction. Its producer is fenced, and has to be started again.

    \b
    Examples:
      cordwood transactions abort payments-1
      cordwood transactions abort --producer-id 4007
    """
    found = await _find(client, name, producer_id)
    whose = found.id or f"producer {found.producer_id}"
    if found.state == UNKNOWN:
        raise Failure(
            f"A coordinator that is down, or hidden from you, may yet commit what {whose} wrote. "
            "See `cordwood cluster status`, or ask as a user who may describe everything."
        )
    if found.state not in (ONGOING, HANGING):
        raise Failure(f"{whose} has nothing to abort: its state is {found.state}.")
    confirm(f"Abort the transaction of {whose}?", yes)
    if found.id is None:
        await transaction_calls.write_abort_markers(client, found)
    else:
        await transaction_calls.fence(client, found)
    if as_json:
        print_json({"id": found.id, "producer_id": found.producer_id, "aborted": True})
    else:
        say(f"Aborted the transaction of {whose}.")


async def _find(client: Client, name: str | None, producer_id: int | None) -> Transaction:
    if (name is None) == (producer_id is None):
        raise click.UsageError("Give either a transactional id or --producer-id.")
    known = await transaction_calls.all_transactions(client)
    # A producer's hanging transaction comes before its present one.
    for each in sorted(known, key=lambda each: each.id is not None):
        if each.producer_id == producer_id or (name is not None and each.id == name):
            return each
    if name is None:
        raise Failure(f"Producer {producer_id} has no transaction. {_LIST}")
    raise not_found("transactional id", name, (each.id for each in known if each.id), _LIST)


def _age_text(transaction: Transaction) -> str | None:
    return None if transaction.age_ms is None else span_text(transaction.age_ms)


def _holding(transaction: Transaction) -> str:
    return " ".join(f"{each.topic}-{each.partition}" for each in transaction.partitions)
