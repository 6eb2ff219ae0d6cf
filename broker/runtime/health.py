"""The one list of reasons why a broker is unwell.

A part that can be unwell adds a check. Its reasons then show in `/readyz`, `health --strict`, the
console and the metric `cordwood_unwell`. `docs/monitoring.md` lists each kind.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct


class Reason(Struct, frozen=True):
    kind: str
    text: str  # for people: what is wrong, and what to do
    topic: str | None = None
    partition: int | None = None
    first_offset: int | None = None  # of what is lost
    end_offset: int | None = None  # the first offset after it


class Health:
    def __init__(self) -> None:
        # Any caller of the HTTP port can have these run, so they only read what is in memory.
        self.checks: list[Callable[[], Iterable[Reason]]] = []

    def reasons(self) -> list[Reason]:
        """Empty if all is well."""
        return [reason for check in self.checks for reason in check()]
