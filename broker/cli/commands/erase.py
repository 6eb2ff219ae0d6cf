"""`cordwood erase`: removes every record of one key from a topic."""

import click

from broker.cli.arguments import base64_of, key_hex_option, key_of
from broker.cli.clients.http import Admin, admin_options
from broker.cli.output import Exit, Failure, bytes_text, joined, json_option
from broker.cli.steering import steer
from broker.runtime.logs import printable


@click.command("erase")
@click.argument("topic")
@click.option("--key", "-k", help="The key to erase.")
@key_hex_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
@admin_options
def command(
    admin: Admin, topic: str, key: str | None, key_hex: bytes | None, yes: bool, as_json: bool
) -> None:
    """Remove every record of one key from the disk and the bucket.

    Works on any topic but the internal ones. Other records keep their offsets. Once begun, it is
    finished even across a restart.

    \b
    Example:
      cordwood erase users --key alice
    """
    if (wanted := key_of(key, key_hex)) is None:
        raise click.UsageError("Give --key or --key-hex.")
    if not yes:
        question = f'Erase every record with the key "{bytes_text(wanted)}" from {topic}, for good?'
        click.confirm(printable(question), abort=True, err=True)
    report = steer(admin, topic, "erase", {"key_base64": base64_of(wanted)}, as_json)
    if waiting := report["waiting_for"]:
        message = f"The key may still be on these brokers, until they catch up: {joined(waiting)}."
        raise Failure(message, Exit.UNFINISHED)
    if report["in_bucket"]:
        message = "The key is still in the bucket, and goes once every broker can reach that."
        raise Failure(message, Exit.UNFINISHED)
    if histories := report["in_histories"]:
        message = (
            f"The bucket's other histories may hold the key: {joined(histories)}. Remove the "
            "folders of those that you no longer need, and erase again."
        )
        raise Failure(message, Exit.UNFINISHED)
