"""The pytest fixtures. Every run in the environment loads this, so it imports the kit on demand."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import cordwood

if TYPE_CHECKING:
    from cordwood import Broker, Cluster, Config

LOG_TAIL_BYTES = 20_000

_BROKERS = "cordwood-brokers"
_PER_TEST, _PER_RUN = "cordwood_broker", "cordwood_session_broker"


class _Brokers:
    """Those of one pytest process. A plugin of its own, so its hooks run only once it is used."""

    def __init__(self) -> None:
        self.running: dict[str, tuple[Broker, Config]] = {}  # by the name of the fixture
        self.cluster: Cluster | None = None  # that of the current test
        self._log_starts: dict[Path, int] = {}  # where the current test's part of each log begins

    def start(self, fixture: str, config: Config) -> Broker:
        if fixture in self.running:
            self.running.pop(fixture)[0].stop()
        broker = cordwood.Broker(config).start()
        self.running[fixture] = broker, config
        return broker

    def stop(self) -> None:
        for broker, _ in self.running.values():
            broker.stop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        paths = filter(None, map(self._log_path, self.running))
        self._log_starts = {path: path.stat().st_size for path in paths}

    @pytest.hookimpl(hookwrapper=True)  # the older kind, which every pytest knows
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed:
            # An application may use the session's broker without any test naming it.
            for fixture in dict.fromkeys([*getattr(item, "fixturenames", ()), _PER_RUN]):
                path = self._log_path(fixture)
                if text := path and _tail(path, self._log_starts.get(path, 0)):
                    report.sections.append((f"Captured log of {fixture}", text))
            with suppress(cordwood.BrokerError):  # a test may have stopped it
                for node, broker in self.cluster.brokers.items() if self.cluster else ():
                    title = f"Captured log of cordwood_cluster's broker {node}"
                    report.sections.append((title, _tail(broker.log_path, 0)))

    def _log_path(self, fixture: str) -> Path | None:
        with suppress(KeyError, cordwood.BrokerError):  # a test may have stopped it
            return self.running[fixture][0].log_path
        return None


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("cordwood_config", "settings of the cordwood brokers, as key=value", "linelist")
    parser.addini(
        "cordwood_export",
        f"variables that get the address of {_PER_RUN} before collection, as NAME or NAME=template",
        "linelist",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, because a conftest.py often imports the application."""
    if not (exports := early_config.getini("cordwood_export")):
        return
    templates = dict(map(_name_and_template, exports))
    try:
        broker = _brokers(early_config).start(_PER_RUN, _settings(early_config, {}))
    except cordwood.BrokerError as error:
        raise pytest.UsageError(str(error)) from None
    environment = pytest.MonkeyPatch()
    early_config.add_cleanup(environment.undo)
    for name, template in templates.items():
        text = template.replace("{bootstrap_servers}", broker.bootstrap_servers)
        if "{registry_url}" in text:
            try:
                text = text.replace("{registry_url}", broker.registry_url)
            except cordwood.BrokerError as error:
                raise pytest.UsageError(str(error)) from None
        environment.setenv(name, text.replace("{admin_url}", broker.admin_url))


@pytest.fixture(scope="session")
def cordwood_config() -> Config:
    """Override this to give the brokers settings, on top of the ini option of the same name."""
    return {}


@pytest.fixture
def cordwood_broker(pytestconfig: pytest.Config, cordwood_config: Config) -> Broker:
    """An empty Kafka broker. Tests with the same settings share a process, which is reset."""
    brokers, wanted = _brokers(pytestconfig), _settings(pytestconfig, cordwood_config)
    broker, config = brokers.running.get(_PER_TEST, (None, None))
    if not (broker and broker.running and config == wanted):
        broker = brokers.start(_PER_TEST, wanted)
    broker.reset()  # a new one too: its first HTTP call is slow, and belongs with its start
    return broker


@pytest.fixture(scope="session")
def cordwood_session_broker(pytestconfig: pytest.Config, cordwood_config: Config) -> Broker:
    """A Kafka broker for the whole run. It is never reset."""
    brokers, wanted = _brokers(pytestconfig), _settings(pytestconfig, cordwood_config)
    broker, config = brokers.running.get(_PER_RUN, (None, wanted))
    if config != wanted:
        pytest.fail(
            f"{_PER_RUN} was started before the cordwood_config fixture could apply: "
            "move those settings to the cordwood_config ini option",
            pytrace=False,
        )
    return broker or brokers.start(_PER_RUN, wanted)


@pytest.fixture
def cordwood_cluster(pytestconfig: pytest.Config, cordwood_config: Config) -> Iterator[Cluster]:
    """A new cluster of three Kafka brokers. It needs etcd on the PATH."""
    brokers = _brokers(pytestconfig)
    try:
        cluster = cordwood.Cluster(config=_settings(pytestconfig, cordwood_config)).start()
    except cordwood.BrokerError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    brokers.cluster = cluster
    yield cluster
    brokers.cluster = None
    cluster.stop()


def _brokers(config: pytest.Config) -> _Brokers:
    if not isinstance(brokers := config.pluginmanager.get_plugin(_BROKERS), _Brokers):
        config.pluginmanager.register(brokers := _Brokers(), _BROKERS)
        config.add_cleanup(brokers.stop)
    return brokers


def _settings(config: pytest.Config, overrides: Config) -> Config:
    if not isinstance(overrides, Mapping):
        raise pytest.UsageError(f"cordwood_config must be a dict of settings, not {overrides!r}")
    settings = {}
    for line in config.getini("cordwood_config"):
        key, equals, text = line.partition("=")
        if not equals:
            raise pytest.UsageError(f"cordwood_config takes key=value lines, not {line!r}")
        settings[key.strip()] = text.strip()
    return {**settings, **overrides}


def _name_and_template(line: str) -> tuple[str, str]:
    name, _, template = map(str.strip, line.partition("="))
    if name.split() != [name] or "," in name:
        raise pytest.UsageError(f"cordwood_export takes one NAME or NAME=template a line: {line!r}")
    return name, template or "{bootstrap_servers}"


def _tail(path: Path, start: int) -> str:
    with path.open("rb") as log:
        log.seek(max(start, log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        return log.read().decode(errors="replace")
