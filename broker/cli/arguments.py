"""Kinds of argument that several commands take."""

import base64
import os

import click

INT32 = click.IntRange(0, 2**31 - 1)


class Pair(click.ParamType):  # type: ignore[type-arg]
    name = "key=value"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, str]:
        key, equals, text = value.partition("=")
        if not equals or not key.strip():
            self.fail(f"{value!r} is not of the form key=value", param, ctx)
        return key.strip(), text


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
key_hex_option = click.option("--key-hex", type=Hex(), help="The key, if it is not text.")


def key_of(text: str | None, raw: bytes | None) -> bytes | None:
    if text is not None and raw is not None:
        raise click.UsageError("Give --key or --key-hex, not both.")
    return raw if text is None else os.fsencode(text)


def base64_of(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()
