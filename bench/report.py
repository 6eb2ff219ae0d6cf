"""Medians, spreads and ratios, as a Markdown table."""

import os
import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

import psutil

from bench.catalogue import Target, Workload
from bench.contestants import CONTESTANTS, CORDWOOD, DISK, KAFKA, Contestant
from bench.measure import GB, Figures, Metric


class Row:
    """One workload's figures from all rounds."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.samples: dict[Metric, dict[Contestant, list[float]]] = defaultdict(dict)

    def add(self, contestant: Contestant, figures: Figures) -> None:
        for metric, value in figures.items():
            self.samples[metric].setdefault(contestant, []).append(value)

    def lines(self, columns: Sequence[Contestant]) -> Iterator[Sequence[str]]:
        for index, (metric, samples) in enumerate(self.samples.items()):
            targets = [target for target in self.workload.targets if target.metric == metric]
            if not index and not any(KAFKA in target.theirs for target in targets):
                targets.insert(0, Target(metric, None, [KAFKA]))
            yield (
                "" if index else self.workload.title,
                metric.unit,
                *(summary(samples.get(column, [])) for column in columns),
                "; ".join(filter(None, map(self._ratio, targets))),
            )

    def _ratio(self, target: Target) -> str:
        """Nothing, unless everyone whom it compares has run."""
        medians = {who: median(values) for who, values in self.samples[target.metric].items()}
        if not medians.keys() >= {target.ours, *target.theirs}:
            return ""
        theirs = min(target.theirs, key=medians.__getitem__)
        ratio = medians[target.ours] / medians[theirs]
        subject = "" if target.ours is CORDWOOD else f"{target.ours.in_ratios} "
        text = f"{subject}{ratio:.2f}x {theirs.in_ratios}"
        if target.ratio is None:
            return text
        excess = ratio / target.ratio - 1
        sign, shortfall = ("≥", -excess) if target.metric.more_is_better else ("≤", excess)
        verdict = "met" if shortfall <= 0 else "close" if shortfall <= 0.1 else "**missed**"
        return f"{text} ({sign}{target.ratio:g}x, {verdict})"


def table(rows: Sequence[Row]) -> str:
    measured = {who for row in rows for samples in row.samples.values() for who in samples}
    columns = [each for each in (*CONTESTANTS, DISK) if each in measured]
    headings = ("Workload", "Figure", *(each.heading for each in columns), "Ratio (target)")
    return aligned([headings, *(line for row in rows for line in row.lines(columns))])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    lines = list(rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def summary(samples: Sequence[float]) -> str:
    """The median, and how far from it the furthest sample lies."""
    if len(samples) < 2:
        return "".join(map(number, samples))
    middle = median(samples)
    furthest = max(abs(sample - middle) for sample in samples)
    return f"{number(middle)}±{furthest / middle if middle else 0:.0%}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def hardware() -> str:
    memory = psutil.virtual_memory().total / GB
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, "
        f"Python {platform.python_version()}"
    )
