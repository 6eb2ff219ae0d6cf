"""Stops a start that needs libraries which come only with an extra."""

from broker.runtime.errors import StartupError


def require_extra(extra: str, needed_by: str) -> None:
    """`needed_by` is a setting or an option. Imports none of the libraries. Raises StartupError."""
    from cordwood._extras import install_line

    if line := install_line(extra):
        raise StartupError(f"{needed_by} needs the extra cordwood[{extra}]. Install it: {line}")
