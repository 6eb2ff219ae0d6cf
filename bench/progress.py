"""A line for each round as it ends: its figures, and how much the host disturbed it."""

import sys
from collections.abc import Callable
from typing import TypeVar

import psutil

from bench.measure import Figures
from bench.report import number

_ALREADY_IN_USER_TIME = ("guest", "guest_nice")

T = TypeVar("T")


def reported(label: str, run: Callable[[], Figures]) -> Figures:
    figures, steal = with_steal(run)
    parts = [f"{number(value)} {metric.unit}" for metric, value in figures.items()]
    if steal is not None:
        parts.append(f"{steal:.1%} steal")
    print(f"{label}: {', '.join(parts)}", file=sys.stderr)
    return figures


def with_steal(run: Callable[[], T]) -> tuple[T, float | None]:
    """Its result, and the share of the cores' time that their host withheld. Only Linux knows."""
    before = _cpu_seconds()
    result = run()
    spent = {kind: seconds - before[kind] for kind, seconds in _cpu_seconds().items()}
    total = sum(spent.values())
    return result, spent["steal"] / total if "steal" in spent and total else None


def _cpu_seconds() -> dict[str, float]:
    times = psutil.cpu_times()._asdict()
    return {kind: seconds for kind, seconds in times.items() if kind not in _ALREADY_IN_USER_TIME}
