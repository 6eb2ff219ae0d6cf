"""The command line of the scaling measurements."""

from collections.abc import Callable, Sequence
from functools import partial

import click

from bench.progress import with_steal
from bench.report import aligned, hardware, number
from bench.scaling import background, big_logs, crowds, stalls
from bench.scaling.rig import Readings

RECORDS = (200_000, 2_000_000)

Measure = Callable[[Sequence[int]], list[Readings]]


def each(measure: Callable[[int], Readings]) -> Measure:
    return lambda sizes: [measure(size) for size in sizes]


# A title, the measurement, and its sizes.
CASES: dict[str, tuple[str, Measure, tuple[int, ...]]] = {
    "partitions": ("partitions, `ulimit -n 1024`", each(crowds.partitions), (1_000, 10_000)),
    "connections": ("waiting connections", each(crowds.connections), (500, 5_000)),
    "groups": ("groups", each(crowds.groups), (100, 1_000)),
    "metrics": ("committed offsets", each(stalls.scrape), (25_000, 250_000)),
    "session": ("partitions in a fetch session", each(crowds.fetch_session), (100, 1_000)),
    "log": ("MB in one log", big_logs.side_by_side, (100, 1_000, 10_000)),
    "map": ("keys, ten times the map", each(background.small_map), RECORDS),
    "throttle": ("records, throttled cleaner", each(background.throttled), RECORDS),
    "cleaner": ("records being cleaned", each(background.beside_the_cleaner), RECORDS),
    "cold": ("MB being replayed from disk", each(background.beside_a_cold_replay), (100, 1_000)),
    "request": ("entries in one request", each(stalls.large_request), (9_900, 99_000)),
    "topics": ("topics", each(stalls.topics), (500, 5_000)),
    "producers": ("producers of one partition", each(stalls.producers), (5_000, 50_000)),
}


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice(list(CASES)))
def main(names: tuple[str, ...]) -> None:
    """Measure cordwood alone at each size, on all cases or on those named. Needs Linux."""
    lines = [("Sizes", "Figure", "At each size")]
    for name in names or CASES:
        title, measure, sizes = CASES[name]
        readings, steal = with_steal(partial(measure, sizes))
        heading = f"{' / '.join(f'{size:,}' for size in sizes)} {title}"
        for figure in readings[0]:
            lines.append((heading, figure, " / ".join(number(one[figure]) for one in readings)))
            click.echo(", ".join(lines[-1]), err=True)
            heading = ""
        if steal is not None:
            click.echo(f"{name}: {steal:.1%} steal", err=True)
    print(f"\n{aligned(lines)}\n\n{hardware()}.")


if __name__ == "__main__":
    main(prog_name="python -m bench.scaling")
