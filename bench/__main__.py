"""The benchmark's command line."""

from pathlib import Path

import click

from bench import cluster
from bench.catalogue import WORKLOADS
from bench.chart import chart
from bench.contestants import NAMES
from bench.machine import limits
from bench.measure import RecordsLost, scratch_directory
from bench.report import hardware, summary, table
from bench.runner import Runner
from protocol.records.kernel import COMPILED

QUICK_SCALE = 0.02
WARMUPS = 15  # Kafka's CPU for a fetch, a delivery or a transaction falls for about this long

CLUSTER = "cluster"
TITLES = {name: workload.title for name, workload in WORKLOADS.items()}
TITLES[CLUSTER] = "three brokers: acks=all, and failover (needs etcd)"
_LISTING = "\n".join(f"  {name:14}{title}" for name, title in TITLES.items())


@click.command(epilog=f"\b\nWorkloads:\n{_LISTING}")
@click.argument("names", metavar="[WORKLOAD]...", nargs=-1, type=click.Choice(list(TITLES)))
@click.option("--rounds", type=click.IntRange(1), help="Measured rounds.  [default: 3]")
@click.option("--broker", type=click.Choice(NAMES), help="Run only this one, as for profiling.")
@click.option("--quick", is_flag=True, help="One small, cold round: a check that it all runs.")
@click.option(
    "--chart", "chart_file", type=click.Path(path_type=Path), help="Draw the ratios as SVG."
)
def main(
    names: tuple[str, ...],
    rounds: int | None,
    broker: str | None,
    quick: bool,
    chart_file: Path | None,
) -> None:
    """Run cordwood and Apache Kafka in turn, on all workloads or on those named."""
    rounds = rounds or (1 if quick else 3)
    scale, warmups = (QUICK_SCALE, 0) if quick else (1.0, WARMUPS)
    with scratch_directory() as directory:
        runner = Runner([broker] if broker else NAMES, directory, scale, warmups, rounds)
        try:
            rows = runner.run([WORKLOADS[name] for name in names or WORKLOADS if name != CLUSTER])
            if CLUSTER in names or not names:
                rows += cluster.run(runner.brokers, directory, scale, warmups, rounds)
        except RecordsLost as error:
            raise click.ClickException(str(error)) from None
        ceilings = [limits(directory, scale) for _ in range(rounds)]

    print(f"\n{table(rows)}\n")
    if chart_file:
        chart_file.write_text(chart(rows))
    for route, metric in ceilings[0]:
        figures = [ceiling[route, metric] for ceiling in ceilings]
        print(f"The machine's limit, {route}: {summary(figures)} {metric.unit}")
    print(f"Median (lowest to highest); rounds: {rounds}. CPU is the broker's own. {hardware()}.")
    if not COMPILED:
        print("cordwood ran without its compiled kernel.")
    if quick:
        print("These figures come from --quick, and say nothing about speed.")


if __name__ == "__main__":
    main(prog_name="python -m bench")
