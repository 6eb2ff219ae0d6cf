"""Kinds of argument that several commands take."""

import base64
import os
import sys

import click

from broker.cli.units import setting_value, size_bytes, time_ms
from broker.runtime.logs import printable


class Whole(click.IntRange):
    name = "whole number"  # in click's errors

    def get_metavar(self, *_args: object, **_options: object) -> str:
        return "N"


INT32 = Whole(0, 2**31 - 1)


class Pair(click.ParamType):  # type: ignore[type-arg]
    name = "key=value"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, str]:
        key, equals, text = value.partition("=")
        if not equals or not key.strip():
            self.fail(f"{value!r} is not of the form key=value", param, ctx)
        return key.strip(), text


class Setting(Pair):
    """Its value may be a duration or a size, and comes out as the number that a broker takes."""

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, str]:
        key, text = super().convert(value, param, ctx)
        return key, setting_value(key, text)


class Size(click.ParamType):  # type: ignore[type-arg]
    name = "size"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not (size := size_bytes(value)):
            self.fail(f"{value!r} is not a size above 0, such as 50MB or 2GiB", param, ctx)
        return size


class Time(click.ParamType):  # type: ignore[type-arg]
    name = "time"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if (ms := time_ms(value)) is None:
            problem = "is neither a time such as 2026-03-01T12:00Z nor a duration such as 1h"
            self.fail(f"{value!r} {problem}", param, ctx)
        return ms


class Hex(click.ParamType):  # type: ignore[type-arg]
    name = "hex"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> bytes:
        try:
            return bytes.fromhex(value.removeprefix("0x"))
        except ValueError:
            self.fail(f"{value!r} is not pairs of hexadecimal digits", param, ctx)


partition_option = click.option(
    "--partition", "-p", type=INT32, metavar="N", help="Only this partition."
)
yes_option = click.option(
    "--yes", "-y", is_flag=True, help="Do not ask first. Only a terminal is asked."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
key_hex_option = click.option("--key-hex", type=Hex(), help="The key, if it is not text.")


def confirm(question: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        click.confirm(printable(question), abort=True, err=True)


def key_of(text: str | None, raw: bytes | None) -> bytes | None:
    if text is not None and raw is not None:
        raise click.UsageError("Give --key or --key-hex, not both.")
    return raw if text is None else os.fsencode(text)


def base64_of(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()
