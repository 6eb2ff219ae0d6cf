"""`cordwood schemas`: the subjects of a schema registry."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Any, TextIO
from urllib.parse import quote

import click
import msgspec

from broker.cli.arguments import Pair, Whole, confirm, yes_option
from broker.cli.clients.registry import Registry, subject_path
from broker.cli.clients.registry_options import RegistryFlags, registry_options
from broker.cli.output import Exit, Failure, counted, json_option, print_json, print_table, say
from broker.registry.formats.schema import FORMATS
from broker.registry.records import Content, Reference, Version
from broker.registry.state import LATEST

_SUFFIXES = {".avsc": "AVRO", ".proto": "PROTOBUF"}


@click.group("schemas")
def command() -> None:
    """List, show, register, check and delete schemas.

    \b
    Examples:
      cordwood schemas register orders-value order.avsc
      cordwood schemas check orders-value order.avsc
      cordwood schemas show orders-value --version 1
    """


@command.command("list")
@click.option("--deleted", is_flag=True, help="Include soft-deleted subjects.")
@json_option
@registry_options
def list_(registry: RegistryFlags, deleted: bool, as_json: bool) -> None:
    """List the subjects, each with its latest version.

    \b
    Example:
      cordwood schemas list --deleted
    """
    answer = Registry(registry).call(
        "GET", f"/schemas?latestOnly=true&deleted={str(deleted).lower()}"
    )
    rows = [
        {"subject": v.subject, "format": v.format, "version": v.version, "id": v.id}
        for v in msgspec.convert(answer, list[Version])
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(("subject", "format", ">version", ">id"), (list(row.values()) for row in rows))


@command.command()
@click.argument("subject")
@click.option("--version", default="latest", metavar="N", help="Not the latest, but this one.")
@json_option
@registry_options
def show(registry: RegistryFlags, subject: str, version: str, as_json: bool) -> None:
    """Print a schema. Its version and id go to standard error.

    \b
    Example:
      cordwood schemas show orders-value --version 2
    """
    answer = Registry(registry).call_on(
        subject, "GET", f"/versions/{quote(version, safe='', errors='replace')}"
    )
    if as_json:
        print_json(answer)
        return
    found = msgspec.convert(answer, Version)
    say(f"{subject}, version {found.version}: {found.format} schema {found.id}", err=True)
    for each in found.references or ():
        say(f"{each.name} is version {each.version} of {each.subject}", err=True)
    for line in found.readable().expandtabs(4).splitlines():
        say(line)


def _schema_options(function: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        registry_options,
        json_option,
        click.option("--normalize", is_flag=True, help="Ignore orders that have no meaning."),
        click.option(
            "--reference",
            "-r",
            "references",
            type=Pair(),
            multiple=True,
            metavar="NAME=SUBJECT[:VERSION]",
            help="A schema that it uses. May be repeated.",
        ),
        click.option(
            "--format",
            "format_",
            type=click.Choice(FORMATS, case_sensitive=False),
            help="Needed unless the file is .avsc or .proto, or has $schema.",
        ),
        click.argument("file", type=click.File(encoding="utf-8-sig")),
        click.argument("subject"),
    ):
        function = decorate(function)
    return function


@command.command()
@_schema_options
def register(
    registry: RegistryFlags, subject: str, normalize: bool, as_json: bool, **given: Any
) -> None:
    """Add the schema in FILE to a subject, unless it is there already.

    \b
    Example:
      cordwood schemas register orders-value order.avsc
    """
    path, query, content = subject_path(subject), f"?normalize={normalize}", _content(**given)
    answer = Registry(registry).call("POST", f"{path}/versions{query}", content)
    if "version" not in answer:  # other registries give only the id
        answer = Registry(registry).call("POST", path + query, content)
    if as_json:
        print_json({name: answer[name] for name in ("subject", "version", "id")})
    else:
        say(f"It is version {answer['version']} of {subject}, and has the id {answer['id']}.")


@command.command()
@_schema_options
def check(
    registry: RegistryFlags, subject: str, normalize: bool, as_json: bool, **given: Any
) -> None:
    """Say whether the subject would take the schema in FILE. Exits with 1 if not.

    \b
    Example:
      cordwood schemas check orders-value order.avsc
    """
    path = f"/compatibility{subject_path(subject)}/versions?verbose=true&normalize={normalize}"
    client = Registry(registry)
    answer = client.call("POST", path, _content(**given))
    if answer["is_compatible"] and subject not in client.call("GET", "/subjects"):
        say(client.no_such_subject(subject, "So nothing was compared.").message, err=True)
    if as_json:
        print_json(answer)
    else:
        say(f"It is {'' if answer['is_compatible'] else 'not '}compatible with {subject}.")
        for reason in answer.get("messages", ()):
            say(f"  {reason}")
    if not answer["is_compatible"]:
        raise SystemExit(Exit.REFUSED)


@command.command()
@click.argument("subject")
@click.option("--version", type=Whole(1), metavar="N", help="Only this version.")
@click.option(
    "--permanent", is_flag=True, help="After a soft delete. Its records can no longer be decoded."
)
@yes_option
@json_option
@registry_options
def delete(
    registry: RegistryFlags,
    subject: str,
    version: int | None,
    permanent: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Soft-delete a subject: its ids still decode, but it takes any schema again.

    \b
    Example:
      cordwood schemas delete orders-value
    """
    what = f"version {version} of {subject}" if version else subject
    confirm(f"{'Permanently delete' if permanent else 'Soft-delete'} {what}?", yes)
    path = f"/versions/{version}" if version else ""
    answer = Registry(registry).call_on(
        subject, "DELETE", f"{path}?permanent={str(permanent).lower()}"
    )
    versions = [answer] if version else answer
    if as_json:
        print_json({"subject": subject, "versions": versions})
    else:
        verb = "Permanently deleted" if permanent else "Soft-deleted"
        say(f"{verb} {counted(len(versions), 'version')} of {subject}.")


def _content(file: TextIO, format_: str | None, references: tuple[tuple[str, str], ...]) -> Content:
    try:
        text = file.read()
    except UnicodeError:
        raise Failure(f"{file.name} is not UTF-8 text.") from None
    format_ = format_ or _SUFFIXES.get(PurePath(file.name).suffix.lower())
    if not (format_ or '"$schema"' in text):
        raise click.UsageError(
            f"{file.name} does not tell its format. Give --format avro, protobuf or json."
        )
    listed = tuple(Reference(name, *_subject_and_version(place)) for name, place in references)
    return Content(schema_type=format_ or "JSON", references=listed or None, schema=text)


def _subject_and_version(place: str) -> tuple[str, int]:
    subject, colon, number = place.rpartition(":")
    return (subject, int(number)) if colon and number.isdecimal() else (place, LATEST)
