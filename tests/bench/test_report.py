"""The table compares medians, and judges each ratio by its target."""

import pytest

from bench.catalogue import WORKLOADS
from bench.contestants import CORDWOOD, DISK, KAFKA, KAFKA_SYNCED
from bench.measure import BYTE_RATE, MEDIAN_LATENCY
from bench.report import Row, table


def cells(name, metric, samples):
    row = Row(WORKLOADS[name])
    for contestant, values in samples.items():
        for value in values:
            row.add(contestant, {metric: value})
    return [cell.strip() for cell in table([row]).splitlines()[-1].strip("|").split("|")]


def test_a_line_has_a_median_and_its_spread_for_each_contestant_that_ran():
    line = cells("group", BYTE_RATE, {KAFKA: [100], CORDWOOD: [190, 240, 200]})
    assert line == ["Java group of 4", "MB/s", "200±20%", "100", "2.00x Kafka"]


@pytest.mark.parametrize(
    ("others", "ratio"),
    [
        ({KAFKA: [100], DISK: [900]}, "0.90x Kafka (≥0.8x, met)"),
        ({KAFKA: [900], DISK: [120]}, "0.75x disk (≥0.8x, close)"),
        ({KAFKA: [180], DISK: [900]}, "0.50x Kafka (≥0.8x, **missed**)"),
        ({DISK: [100]}, ""),
    ],
)
def test_large_requests_are_held_to_the_lesser_of_kafka_and_the_disk(others, ratio):
    assert cells("large", BYTE_RATE, {CORDWOOD: [90], **others})[-1] == ratio


@pytest.mark.parametrize(("ours", "verdict"), [(50, "met"), (105, "close"), (200, "**missed**")])
def test_less_latency_is_better(ours, verdict):
    line = cells("latency", MEDIAN_LATENCY, {CORDWOOD: [ours], KAFKA_SYNCED: [100]})
    assert line[-1].endswith(f"synced Kafka (≤1x, {verdict})")
