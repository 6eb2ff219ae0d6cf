"""The benchmark warms Kafka up and outlasts its failures, and never excuses one of cordwood's."""

from collections import Counter
from types import SimpleNamespace

import pytest

from bench import runner
from bench.catalogue import Setup, Workload
from bench.contestants import CORDWOOD, KAFKA, KAFKA_SYNCED
from bench.measure import REQUEST_RATE, RecordsLost, Round
from bench.report import Row
from bench.runner import KAFKA_TRIES, Runner, take_turn

FIGURES = {REQUEST_RATE: 1.0}


def turn_of(broker):
    return Round(SimpleNamespace(name=broker), scale=1)


@pytest.mark.parametrize(
    ("options", "counted"),
    [
        ({}, {CORDWOOD: [2, 3], KAFKA: [6, 7], KAFKA_SYNCED: [1, 2]}),
        ({"setup": Setup.FRESH}, {CORDWOOD: [1, 2], KAFKA: [1, 2], KAFKA_SYNCED: [1, 2]}),
        ({"once": True}, {CORDWOOD: [1], KAFKA: [1], KAFKA_SYNCED: [1]}),
    ],
)
def test_only_rounds_after_the_warm_up_count(options, counted, tmp_path, monkeypatch):
    taken = Counter()
    monkeypatch.setattr(runner, "time", SimpleNamespace(monotonic=taken.total))  # a second a turn

    def number_the_turn(turn):
        taken[turn.broker.name] += 1
        return {REQUEST_RATE: taken[turn.broker.name]}

    row = Row(Workload("numbered", number_the_turn, [], jvm_warmup_seconds=5, **options))
    Runner(tmp_path, rounds=2).run_rounds(row, {each: turn_of(each.name) for each in counted})
    assert row.samples == {REQUEST_RATE: counted}


def turn_after(errors, broker):
    """Takes a turn at a workload that first raises each of the errors."""
    errors = iter(errors)

    def run(_):
        if error := next(errors, None):
            raise error
        return FIGURES

    return take_turn(Workload("flaky", run, []), turn_of(broker))


@pytest.mark.parametrize("failures", [0, 1, 2, KAFKA_TRIES - 1])
def test_kafka_repeats_a_round_that_its_client_fails(failures, capsys):
    assert turn_after([RuntimeError("refused")] * failures, "kafka") == FIGURES
    assert capsys.readouterr().err.count("refused") == failures


@pytest.mark.parametrize(
    ("broker", "errors"),
    [
        ("kafka", [RuntimeError("refused")] * KAFKA_TRIES),
        ("kafka", [RecordsLost("one short")]),
        ("cordwood", [RuntimeError("refused")]),
    ],
)
def test_any_other_failure_ends_the_run(broker, errors):
    with pytest.raises(type(errors[-1])):
        turn_after(errors, broker)


def fail_a_round(broker, after):
    """Fails a round on a new topic, once `after` has been called with its name."""
    with Round(broker, scale=1).topic() as topic:
        after(topic)
        raise RuntimeError("refused")


def test_a_failed_round_leaves_no_topic_for_later_ones_to_pay_for(start_broker):
    broker, made = start_broker({"log.segment.delete.delay.ms": 0}), []
    with pytest.raises(RuntimeError, match="refused"):
        fail_a_round(broker, after=lambda topic: made.extend(broker.data_dir.glob(f"{topic}-*")))
    assert [directory.exists() for directory in made] == [False]


def test_a_round_whose_broker_is_gone_reports_its_own_failure(start_broker):
    broker = start_broker()
    with pytest.raises(RuntimeError, match="refused"):
        fail_a_round(broker, after=lambda _: broker.kill())
