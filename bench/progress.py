"""A line for each round as it ends: its figures, and how much the host disturbed it."""

import sys
from collections.abc import Callable

import psutil

from bench.measure import Figures
from bench.report import number

_ALREADY_IN_USER_TIME = ("guest", "guest_nice")


def reported(label: str, run: Callable[[], Figures]) -> Figures:
    before = _cpu_seconds()
    figures = run()
    spent = {kind: seconds - before[kind] for kind, seconds in _cpu_seconds().items()}
    parts = [f"{number(value)} {metric.unit}" for metric, value in figures.items()]
    # Steal is time that a virtual core wanted and its host withheld. Only Linux counts it.
    if "steal" in spent and (total := sum(spent.values())):
        parts.append(f"{spent['steal'] / total:.1%} steal")
    print(f"{label}: {', '.join(parts)}", file=sys.stderr)
    return figures


def _cpu_seconds() -> dict[str, float]:
    times = psutil.cpu_times()._asdict()
    return {kind: seconds for kind, seconds in times.items() if kind not in _ALREADY_IN_USER_TIME}
