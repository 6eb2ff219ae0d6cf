"""The benchmark's command line."""

import time
from pathlib import Path

import click

from bench.catalogue import WORKLOADS
from bench.contestants import BASELINE, CONTESTANTS, build
from bench.measure import RecordsLost, scratch_directory
from bench.report import Row, hardware, table
from bench.runner import Runner
from protocol.records.kernel import COMPILED

QUICK_SCALE = 0.02

_WORKLOADS = "\n".join(f"  {name:14}{each.title}" for name, each in WORKLOADS.items())
_BROKERS = "\n".join(f"  {each.name:14}{each.heading}" for each in CONTESTANTS)


@click.command(epilog=f"\b\nWorkloads:\n{_WORKLOADS}\n\n\b\nBrokers:\n{_BROKERS}")
@click.argument("names", metavar="[WORKLOAD]...", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option(
    "--broker",
    "brokers",
    metavar="NAME",
    multiple=True,
    type=click.Choice([each.name for each in CONTESTANTS]),
    help="Run this broker, in place of each workload's own choice. May be repeated.",
)
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Another checkout of cordwood to compare with. Its Makefile builds it.",
)
@click.option("--rounds", type=click.IntRange(1), help="Measured rounds.  [default: 3]")
@click.option("--quick", is_flag=True, help="One small, cold round: a check that it all runs.")
def main(
    names: tuple[str, ...],
    brokers: tuple[str, ...],
    baseline: Path | None,
    rounds: int | None,
    quick: bool,
) -> None:
    """Run cordwood and Apache Kafka in turn, on all workloads or on those named."""
    if baseline:
        if not (baseline / "cordwood" / "__main__.py").exists():
            raise click.UsageError(f"{baseline} is not a checkout of cordwood")
        build(baseline)
        brokers = brokers and (*brokers, BASELINE.name)
    elif BASELINE.name in brokers:
        raise click.UsageError("--broker baseline needs --baseline DIRECTORY")
    chosen = [each for each in CONTESTANTS if each.name in brokers]
    rows = [Row(workload) for name, workload in WORKLOADS.items() if name in names or not names]
    rounds, scale = rounds or (1 if quick else 3), QUICK_SCALE if quick else 1
    started = time.monotonic()
    try:
        with scratch_directory() as directory:
            Runner(directory, rounds, scale, not quick, chosen, baseline).run(rows)
    except RecordsLost as error:
        raise click.ClickException("\n".join([str(error), *error.__notes__])) from None
    finally:  # a failure late in a run leaves the rows before it standing
        print(f"\n{table(rows)}\n")
    print(f"Rounds: {rounds}, in {time.monotonic() - started:.0f} s. {hardware()}.")
    if not COMPILED:
        print("cordwood ran without its compiled kernel.")
    if quick:
        print("These figures come from --quick, and say nothing about speed.")


if __name__ == "__main__":
    main(prog_name="python -m bench")
