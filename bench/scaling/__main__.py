"""The command line of the scaling measurements."""

from collections.abc import Callable

import click

from bench.report import aligned, hardware, number
from bench.scaling import background, big_logs, crowds
from bench.scaling.rig import Readings

# A title, the measurement, and its sizes.
CASES: dict[str, tuple[str, Callable[[int], Readings], tuple[int, ...]]] = {
    "partitions": ("partitions, `ulimit -n 1024`", crowds.partitions, (1_000, 10_000)),
    "connections": ("waiting connections", crowds.connections, (500, 5_000)),
    "groups": ("groups", crowds.groups, (100, 1_000)),
    "session": ("partitions in a fetch session", crowds.fetch_session, (100, 1_000)),
    "log": ("MB in one log", big_logs.big_log, (100, 1_000, 10_000)),
    "map": ("keys, ten times the map", background.small_map, (200_000, 2_000_000)),
    "throttle": ("records, throttled cleaner", background.throttled, (200_000, 2_000_000)),
    "cleaner": ("records being cleaned", background.beside_the_cleaner, (200_000, 2_000_000)),
    "cold": ("MB being replayed from disk", background.beside_a_cold_replay, (100, 1_000)),
}


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice(list(CASES)))
def main(names: tuple[str, ...]) -> None:
    """Measure cordwood alone at each size, on all cases or on those named. Needs Linux."""
    lines = [("Sizes", "Figure", "At each size")]
    for name in names or CASES:
        title, measure, sizes = CASES[name]
        readings = [measure(size) for size in sizes]
        heading = f"{' / '.join(f'{size:,}' for size in sizes)} {title}"
        for figure in readings[0]:
            lines.append((heading, figure, " / ".join(number(each[figure]) for each in readings)))
            click.echo(", ".join(lines[-1]), err=True)
            heading = ""
    print(f"\n{aligned(lines)}\n\n{hardware()}.")


if __name__ == "__main__":
    main(prog_name="python -m bench.scaling")
