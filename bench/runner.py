"""Gives the brokers their turns."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.catalogue import MEMORY_TARGETS, Setup, Workload
from bench.contestants import prepare
from bench.measure import FINAL_MEMORY, IDLE_MEMORY, Figures, Metric, Round, resident_mb
from bench.progress import reported
from bench.report import Row
from harness.brokers import Kafka, StartFailed

KAFKA_TRIES = 5


@dataclass(frozen=True)
class Runner:
    brokers: Sequence[str]
    directory: Path
    scale: float
    warmups: int
    rounds: int

    def run(self, workloads: Sequence[Workload]) -> list[Row]:
        rows = []
        for setup in Setup:
            if sharing := [workload for workload in workloads if workload.setup is setup]:
                rows += self._run_on_new_brokers(setup, sharing)
        return rows

    def _run_on_new_brokers(self, setup: Setup, workloads: Sequence[Workload]) -> list[Row]:
        with ExitStack() as running:
            turns = []
            for name in self.brokers:
                home = self.directory / f"{name}-{setup.name.lower()}"
                turn = prepare(name, home, self.scale, tls=setup is Setup.TLS)
                try:
                    running.enter_context(turn.broker)
                except StartFailed as refusal:
                    if setup is not Setup.TLS:
                        raise
                    print(f"{name} has no figure for TLS: {refusal.output.strip()}")
                else:
                    turns.append(turn)
            memory = Row("resident memory", MEMORY_TARGETS)
            _note_memory(memory, IDLE_MEMORY, turns)
            rows = [self.run_rounds(workload, turns) for workload in workloads]
            _note_memory(memory, FINAL_MEMORY, turns)
        return [*rows, memory] if setup is Setup.SHARED else rows

    def run_rounds(self, workload: Workload, turns: Sequence[Round]) -> Row:
        row = Row(workload.title, workload.targets)
        for index in range(-self.warmups, self.rounds):
            # Neither always goes first: a round inherits the state of the machine's memory.
            for turn in reversed(turns) if index % 2 else turns:
                if index < -warmups_for(turn.broker.name, self.warmups, workload.setup):
                    continue
                stage = "warm-up" if index < 0 else f"round {index + 1}"
                label = f"{workload.title}, {stage}, {turn.broker.name}"
                try:
                    figures = reported(label, partial(take_turn, workload, turn))
                except Exception as error:
                    error.add_note(f"This was {turn.broker.name}'s turn at: {workload.title}")
                    raise
                if index >= 0:
                    row.add(turn.broker.name, figures)
        return row


def warmups_for(broker: str, most: int, setup: Setup = Setup.SHARED) -> int:
    """Only a JVM needs more than one, and a restarted JVM forgets what it compiled."""
    return most if broker == Kafka.name and setup is not Setup.RESTARTED else min(most, 1)


def take_turn(workload: Workload, turn: Round) -> Figures:
    """Only Kafka may try again: now and then it refuses a sound transaction."""
    for _ in range(KAFKA_TRIES - 1 if turn.broker.name == Kafka.name else 0):
        try:
            return workload.run(turn)
        except RuntimeError as error:
            print(f"{workload.title}: Kafka failed, and tries again: {error}", file=sys.stderr)
    return workload.run(turn)


def _note_memory(row: Row, metric: Metric, turns: Sequence[Round]) -> None:
    for turn in turns:
        row.add(turn.broker.name, {metric: resident_mb(turn.broker)})
