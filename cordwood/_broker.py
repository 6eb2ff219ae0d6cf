"""`Broker`, the test kit's front."""

from pathlib import Path
from typing import Any, Literal, Self

from cordwood._base import Base, warn_of_unknown_keys
from cordwood._extras import install_line
from cordwood._faults import Fault
from cordwood._http import Api, topic_path
from cordwood._process import Daemon
from cordwood._types import BrokerError, Config, Duration, milliseconds, setting_texts


class Broker(Base):
    """A Kafka broker in a child process, on free ports and in a temporary directory.

    Use it in `with` or `async with`, or call `start` and `stop`. `config` holds broker settings,
    such as `{"num.partitions": 3}`. A duration is a `timedelta` or a number of seconds. Whatever
    the broker refuses raises `BrokerError`.
    """

    def __init__(self, config: Config | None = None) -> None:
        self._settings = setting_texts(config)
        self._daemon: Daemon | None = None
        self._faults: list[Fault] = []

    @property
    def bootstrap_servers(self) -> str:
        """The `host:port` for clients."""
        return self._started.bootstrap_servers

    @property
    def admin_url(self) -> str:
        """Of the HTTP API and the console."""
        return self._started.admin_url

    @property
    def registry_url(self) -> str:
        """Of the schema registry, which needs the extra `cordwood[registry]`."""
        if url := self._started.registry_url:
            return url
        if line := install_line("registry"):
            raise BrokerError(
                f"registry_url needs the extra cordwood[registry]. Install it: {line}"
            )
        raise BrokerError("The schema registry is off, since cordwood.registry.listener is empty.")

    @property
    def data_dir(self) -> Path:
        """Holds a folder of segments for each partition."""
        return self._started.data_dir

    @property
    def log_path(self) -> Path:
        """The broker's own log, a line of JSON for each event."""
        return self._started.log_path

    @property
    def running(self) -> bool:
        """Whether the process is alive."""
        return self._daemon is not None and self._daemon.running

    def start(self) -> Self:
        """Starts an empty broker, and returns when it is ready for clients."""
        if self._daemon is not None:
            raise BrokerError("The broker has been started already; stop() or restart() it.")
        self._launch()
        try:
            warn_of_unknown_keys(self._started.unknown_keys)
        except BaseException:  # warnings can be made errors
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """Ends the process and removes the temporary directory, if that has not been done."""
        self._settle_faults()
        daemon, self._daemon = self._daemon, None
        if daemon is not None:
            daemon.remove()

    def kill(self) -> None:
        """Crashes the broker with SIGKILL. Its data and ports are kept for `restart`."""
        self._settle_faults()
        self._started.end(gently=False)

    def restart(self) -> None:
        """Starts again on the same ports and data, after a clean shutdown if it is running."""
        self._settle_faults()
        self._started.end(gently=True)
        self._started.launch()

    def reset(self) -> None:
        """Makes the broker as it was at its start, without a new process.

        Topics, schemas, groups, transactions, ACLs, users, changed settings, faults and moves of
        the clock all go. Clients stay connected.
        """
        self._settle_faults()
        self._api.post("/reset")

    def __repr__(self) -> str:
        return f"<Broker {self.bootstrap_servers if self.running else 'not running'}>"

    def create_topic(
        self, topic: str, partitions: int | None = None, config: Config | None = None
    ) -> None:
        """Returns when it can be used. `partitions` defaults to `num.partitions`."""
        self._api.post("/topics", name=topic, partitions=partitions, config=setting_texts(config))

    def advance_time(self, duration: Duration) -> None:
        """Ages all that has been written so far, and does the cleanup that this makes due.

        It moves retention, compaction and the expiry of offsets, producers and transactional ids.
        Timestamps do not change, and heartbeats, waits and timeouts stay on real time.
        """
        self._api.post("/clock", advance_ms=milliseconds(duration))

    def roll(self, topic: str, *, partition: int | None = None) -> dict[str, Any]:
        """Closes the active segments. Returns the HTTP API's report, as do the next three."""
        return self._api.post(f"{topic_path(topic)}/roll", partition=partition)

    def expire(self, topic: str, *, partition: int | None = None) -> dict[str, Any]:
        """Applies retention now."""
        return self._api.post(f"{topic_path(topic)}/expire", partition=partition)

    def compact(self, topic: str, *, partition: int | None = None) -> dict[str, Any]:
        """Rolls and compacts now. The minimum lag and the retention of tombstones still hold."""
        return self._api.post(f"{topic_path(topic)}/compact", partition=partition)

    def erase(self, topic: str, key: bytes | str) -> dict[str, Any]:
        """Removes every record with this key from the topic's files."""
        return self._api.post(f"{topic_path(topic)}/erase", key_base64=_encoded(key))

    def explain(
        self,
        topic: str,
        *,
        partition: int | None = None,
        key: bytes | str | None = None,
        what_if: Config | None = None,
    ) -> dict[str, Any]:
        """What keeps each segment, and each record of `key`, as the HTTP API tells it.

        `what_if` holds topic settings to suppose.
        """
        return self._api.post(
            f"{topic_path(topic)}/explain",
            partition=partition,
            key_base64=_encoded(key),
            what_if=setting_texts(what_if),
        )

    def inject(
        self,
        api: str,
        *,
        error: str | None = None,
        drop: Literal["request", "response"] | None = None,
        delay: Duration | None = None,
        times: int | None = 1,
        topic: str | None = None,
        client_id: str | None = None,
    ) -> Fault:
        """Strikes the next `times` requests of an API, such as "Produce"; all of them if None.

        `error`, such as "NOT_LEADER_OR_FOLLOWER", is answered in place of doing the work. `drop`
        closes the connection, before the work ("request") or after it ("response"). `delay` holds
        the request back first, and may accompany either. `topic` and `client_id` spare the others.
        """
        created = self._api.post(
            "/faults",
            api=api,
            error=error,
            drop=drop,
            delay_ms=None if delay is None else milliseconds(delay),
            times="always" if times is None else times,
            topic=topic,
            client_id=client_id,
        )
        self._faults.append(fault := Fault(self._api, created["id"]))
        return fault

    def _launch(self) -> None:
        daemon = Daemon(self._settings)
        try:
            daemon.launch()
        except BaseException:
            daemon.remove()
            raise
        self._daemon = daemon

    @property
    def _started(self) -> Daemon:
        if self._daemon is None:
            raise BrokerError("The broker has not been started, or has been stopped.")
        return self._daemon

    @property
    def _api(self) -> Api:
        return Api(self._started)

    def _settle_faults(self) -> None:
        """Takes the last count of each, without releasing the requests that they delay."""
        while self._faults:
            self._faults.pop().fired  # noqa: B018


def _encoded(key: bytes | str | None) -> bytes | None:
    return key.encode() if isinstance(key, str) else key
