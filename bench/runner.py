"""Starts the contestants, warms them up, and gives them their rounds."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.catalogue import Setup, Workload
from bench.contestants import (
    BASELINE,
    CONTESTANTS,
    DISK,
    KAFKA,
    KAFKA_SYNCED,
    Contestant,
    host_of,
    running,
)
from bench.measure import Figures, Round
from bench.progress import reported
from bench.report import Row
from harness.brokers import Kafka

KAFKA_TRIES = 5


@dataclass(frozen=True)
class Runner:
    directory: Path
    rounds: int
    scale: float = 1
    warm_up: bool = True
    chosen: Sequence[Contestant] = ()  # in place of each workload's own contestants
    baseline: Path | None = None

    def run(self, rows: Sequence[Row]) -> None:
        """Fill the rows in."""
        for setup in Setup:
            sharing = [row for row in rows if row.workload.setup is setup]
            wanted = {host_of(each) for row in sharing for each in self._contestants(row.workload)}
            hosts = [each for each in CONTESTANTS if each in wanted]
            for together in [hosts] if setup is Setup.WARM else [[host] for host in hosts]:
                self._run_on_new_brokers(setup, together, sharing)

    def _contestants(self, workload: Workload) -> list[Contestant]:
        listed = self.chosen or workload.contestants
        return [each for each in listed if each is not BASELINE or self.baseline]

    def _run_on_new_brokers(
        self, setup: Setup, hosts: Sequence[Contestant], rows: Sequence[Row]
    ) -> None:
        with ExitStack() as started:
            nodes, brokers = 3 if setup is Setup.CLUSTER else 1, {}
            for host in hosts:
                home = self.directory / f"{host.name}-{setup.name.lower()}"
                brokers[host] = started.enter_context(running(host, home, nodes, self.baseline))
            for row in rows:
                turns = {}
                for each in self._contestants(row.workload):
                    if host_of(each) in hosts:
                        leader, *followers = brokers[host_of(each)]
                        share = row.workload.synced_kafka_share if each is KAFKA_SYNCED else 1
                        scale = self.scale * row.workload.scale * share
                        turns[each] = Round(leader, scale, each.topic_config, followers)
                self.run_rounds(row, turns)

    def run_rounds(self, row: Row, turns: Mapping[Contestant, Round]) -> None:
        workload = row.workload
        # A launch needs no warm-up beyond the one that has just happened.
        if self.warm_up and not workload.once and workload.setup is not Setup.FRESH:
            _warm_up(workload, turns)
        for index in range(1 if workload.once else self.rounds):
            stage = f"round {index + 1}"
            # Nobody always goes first: a round inherits the state of the machine's memory.
            for each in reversed(list(turns)) if index % 2 else turns:
                row.add(each, _reported_turn(workload, stage, each, turns[each]))
            if workload.disk:
                measure = partial(workload.disk, self.directory, self.scale)
                row.add(DISK, reported(f"{workload.title}, {stage}, {DISK.name}", measure))


def _warm_up(workload: Workload, turns: Mapping[Contestant, Round]) -> None:
    """One round for each process, and more for a JVM. Kafka goes first, to warm the clients too."""
    first_on_host = {host_of(each): each for each in reversed(list(turns))}
    for host in sorted(first_on_host, key=lambda host: host is not KAFKA):
        each = first_on_host[host]
        until = time.monotonic() + (workload.jvm_warmup_seconds if host is KAFKA else 0)
        _reported_turn(workload, "warm-up", each, turns[each])
        while time.monotonic() < until:
            _reported_turn(workload, "warm-up", each, turns[each])


def _reported_turn(workload: Workload, stage: str, who: Contestant, turn: Round) -> Figures:
    label = f"{workload.title}, {stage}, {who.name}"
    try:
        return reported(label, partial(take_turn, workload, turn))
    except Exception as error:
        error.add_note(f"This was: {label}")
        raise


def take_turn(workload: Workload, turn: Round) -> Figures:
    """Only Kafka may try again: now and then it refuses a sound transaction."""
    for _ in range(KAFKA_TRIES - 1 if turn.broker.name == Kafka.name else 0):
        try:
            return workload.run(turn)
        except RuntimeError as error:
            print(f"{workload.title}: Kafka failed, and tries again: {error}", file=sys.stderr)
    return workload.run(turn)
