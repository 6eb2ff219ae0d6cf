"""Each round of the benchmark says how much of the cores' time their host withheld."""

from collections import namedtuple

import psutil
import pytest
from click.testing import CliRunner

from bench.measure import MEDIAN_LATENCY, TAIL_LATENCY
from bench.progress import reported
from bench.scaling import __main__ as scaling

FIGURES = {MEDIAN_LATENCY: 135, TAIL_LATENCY: 1200}
Linux = namedtuple("Linux", "user idle steal guest")
MacOS = namedtuple("MacOS", "user idle")


@pytest.mark.parametrize(
    ("before", "after", "ending"),
    [
        pytest.param(Linux(50, 70, 9, 0), Linux(52, 77, 10, 0), ", 10.0% steal", id="disturbed"),
        pytest.param(Linux(50, 70, 9, 0), Linux(52, 78, 9, 0), ", 0.0% steal", id="quiet"),
        pytest.param(Linux(50, 70, 9, 0), Linux(52, 77, 10, 2), ", 10.0% steal", id="with guests"),
        pytest.param(Linux(50, 70, 9, 0), Linux(50, 70, 9, 0), "", id="shorter than a tick"),
        pytest.param(MacOS(50, 70), MacOS(52, 78), "", id="not counted"),
    ],
)
def test_a_round_reports_the_steal_of_its_own_time(before, after, ending, monkeypatch, capsys):
    def run():
        monkeypatch.setattr(psutil, "cpu_times", lambda: after)
        return FIGURES

    monkeypatch.setattr(psutil, "cpu_times", lambda: before)
    assert reported("round 1", run) == FIGURES
    assert capsys.readouterr().err == f"round 1: 135 p50 µs, 1,200 p99 µs{ending}\n"


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (Linux(50, 70, 9, 0), Linux(52, 77, 10, 0), ["cold: 10.0% steal"]),
        (Linux(50, 70, 9, 0), Linux(52, 78, 9, 0), ["cold: 0.0% steal"]),
        (MacOS(50, 70), MacOS(52, 78), []),
    ],
)
def test_a_scaling_case_reports_the_steal_of_its_own_time(before, after, said, monkeypatch):
    def measure(sizes):
        monkeypatch.setattr(psutil, "cpu_times", lambda: after)
        return [{"seconds": size} for size in sizes]

    monkeypatch.setattr(psutil, "cpu_times", lambda: before)
    monkeypatch.setitem(scaling.CASES, "cold", ("MB", measure, (1, 10)))
    result = CliRunner().invoke(scaling.main, ["cold"], catch_exceptions=False)
    assert [line for line in result.output.splitlines() if "steal" in line] == said
