"""Medians, spreads and ratios, as a Markdown table."""

import os
import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

import psutil

from bench.contestants import NAMES
from bench.measure import GB, Figures, Metric

HEADINGS = ("Workload", "Figure", *NAMES, "Ratio", "Target")


class Row:
    """One workload's figures from all rounds."""

    def __init__(self, title: str, targets: Mapping[Metric, float]) -> None:
        self.title = title
        self._targets = targets
        self._samples: dict[Metric, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, broker: str, figures: Figures) -> None:
        for metric, value in figures.items():
            self._samples[metric][broker].append(value)

    def lines(self) -> Iterator[Sequence[str]]:
        for index, (metric, samples) in enumerate(self._samples.items()):
            ours, theirs = (samples[name] for name in NAMES)
            ratio = median(ours) / median(theirs) if ours and theirs and median(theirs) else None
            yield (
                "" if index else self.title,
                metric.unit,
                summary(ours),
                summary(theirs),
                "" if ratio is None else f"{ratio:.2f}x",
                self._verdict(metric, ratio),
            )

    def advantages(self) -> Iterator[tuple[str, float, float]]:
        """For each figure with a target: its name, how many times better it is, and should be."""
        for metric, target in self._targets.items():
            ours, theirs = (self._samples[metric][name] for name in NAMES)
            if ours and theirs:
                power = 1 if metric.more_is_better else -1
                ratio = median(ours) / median(theirs)
                yield f"{self.title} ({metric.unit})", ratio**power, target**power

    def _verdict(self, metric: Metric, ratio: float | None) -> str:
        if ratio is None or (target := self._targets.get(metric)) is None:
            return ""
        sign, met = ("≥", ratio >= target) if metric.more_is_better else ("≤", ratio <= target)
        return f"{sign} {target:.3g}x, {'met' if met else 'MISSED'}"


def table(rows: Sequence[Row]) -> str:
    return aligned([HEADINGS, *(line for row in rows for line in row.lines())])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    lines = list(rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def summary(samples: Sequence[float]) -> str:
    """The median, and in brackets the lowest and the highest."""
    if not samples:
        return ""
    spread = f" ({number(min(samples))} to {number(max(samples))})" if len(samples) > 1 else ""
    return number(median(samples)) + spread


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def hardware() -> str:
    memory = psutil.virtual_memory().total / GB
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, "
        f"Python {platform.python_version()}"
    )
