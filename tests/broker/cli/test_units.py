import click
import pytest

from broker.cli.units import setting_value, time_ms


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("retention.ms", "7d", "604800000"),
        ("retention.ms", " 1h 30m", "5400000"),
        ("retention.ms", "1.5S", "1500"),
        ("retention.ms", "-1", "-1"),
        ("log.retention.hours", "2d", "48"),
        ("retention.bytes", "2GiB", str(2 << 30)),
        ("retention.bytes", "1.5 kb", "1500"),
        ("producer_byte_rate", "1M", str(1 << 20)),
        ("log.cleaner.io.max.bytes.per.second", "1.7E308", "1.7E308"),
        ("client.rack", "7d", "7d"),
    ],
)
def test_a_value_takes_its_keys_unit(key, typed, value):
    assert setting_value(key, typed) == value


@pytest.mark.parametrize(
    "pair", ["retention.ms=2GiB", "retention.ms=1M", "retention.bytes=7d", "a.hours=90m"]
)
def test_a_unit_that_does_not_fit_is_refused(pair):
    with pytest.raises(click.UsageError, match=pair.partition("=")[0]):
        setting_value(*pair.split("="))


def test_a_timestamp_is_not_taken_for_a_date():
    assert time_ms("1770101120000") == 1770101120000
    assert time_ms("20260301T12Z") == time_ms("2026-03-01T12:00Z") == 1772366400000
