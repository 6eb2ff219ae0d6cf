"""Metrics as a part reports them, and as Prometheus reads them.

`prometheus_client` makes several objects for each sample, and writes all of them in one call. With
a sample for each committed offset, that takes seconds.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from broker.runtime.histogram import Histogram

PREFIX = "cordwood_"

Rows = Iterable[tuple[Any, ...]]  # each holds its labels, and then its value or None
Family = Iterator[str]  # a metric's lines, each made when it is asked for


class Metrics:
    """For parts that may be switched off, and which the route `/metrics` so cannot import."""

    def __init__(self) -> None:
        self.sources: list[Callable[[], Iterable[Family]]] = []


def family(name: str, doc: str, labels: str, rows: Rows) -> Family:
    """A counter if the name ends in `_total`, and else a gauge. It takes the rows at once."""
    return lazy_family(name, doc, labels, list(rows))


def lazy_family(name: str, doc: str, labels: str, rows: Rows) -> Family:
    """For rows that stay as they are while the loop does other work."""
    yield _heading(name, doc, "counter" if name.endswith("_total") else "gauge")
    yield from _samples(name, labels, rows)


def single(name: str, doc: str, value: float | None) -> Family:
    return family(name, doc, "", [(value,)])


def histogram(name: str, doc: str, label: str, by_label: Mapping[str, Histogram]) -> Family:
    """Without a label, the one histogram's key is not used."""
    lines = [_heading(name, doc, "histogram")]
    for text, each in by_label.items():
        own = (text,) if label else ()
        buckets = zip([*each.bounds, "+Inf"], accumulate(each.counts), strict=True)
        lines += _samples(f"{name}_bucket", f"{label} le", ((*own, *one) for one in buckets))
        lines += _samples(f"{name}_count", label, [(*own, sum(each.counts))])
        lines += _samples(f"{name}_sum", label, [(*own, each.total)])
    return iter(lines)


def _heading(name: str, doc: str, kind: str) -> str:
    return f"# HELP {PREFIX}{name} {doc}\n# TYPE {PREFIX}{name} {kind}\n"


def _samples(name: str, labels: str, rows: Rows) -> Iterator[str]:
    names = labels.split()
    pairs = ",".join(f'{label}="{{{names.index(label)}}}"' for label in sorted(names))
    start = (PREFIX + name + ("{{" + pairs + "}}" if pairs else "")).format
    for *texts, value in rows:
        if value is not None:
            yield f"{start(*map(_escaped, texts))} {float(value)}\n"


def _escaped(value: object) -> str:
    return str(value).replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
