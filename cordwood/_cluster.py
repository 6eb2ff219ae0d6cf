"""`Cluster`: several brokers on one etcd, for tests of failover."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

from cordwood import _etcd as etcd
from cordwood import _waiting as waiting
from cordwood._base import WAIT_SECONDS, Base, warn_of_unknown_keys
from cordwood._broker import Broker
from cordwood._http import topic_path
from cordwood._routing import Router
from cordwood._types import BrokerError, Config, Record, setting_texts

# A leader stays where a test has put it.
DEFAULTS = {"auto.leader.rebalance.enable": "false"}
_SET_BY_THE_CLUSTER = ("node.id", "broker.id", "log.dir", "log.dirs", "cordwood.etcd.endpoints")


class Cluster(Base):
    """Brokers with the node ids 1 to `brokers`, and the `etcd` that is on the PATH.

    Use it as a `Broker`. `config` is for every broker. By default a topic has up to three replicas,
    two of which must be in sync.
    """

    def __init__(self, brokers: int = 3, config: Config | None = None) -> None:
        if not isinstance(brokers, int) or brokers < 1:
            raise ValueError(f"brokers must be a whole number from 1 up, not {brokers!r}")
        self._size, self._settings = brokers, DEFAULTS | setting_texts(config)
        if taken := [key for key in _SET_BY_THE_CLUSTER if key in self._settings]:
            raise ValueError(f"A Cluster sets {taken[0]} itself; leave it out of config.")
        self._brokers: dict[int, Broker] = {}
        self._running = ExitStack()

    @property
    def brokers(self) -> dict[int, Broker]:
        """By node id, whether running or killed."""
        if not self._brokers:
            raise BrokerError("The cluster has not been started, or has been stopped.")
        return dict(self._brokers)

    @property
    def bootstrap_servers(self) -> str:
        """Every broker's `host:port`, joined by commas."""
        return ",".join(broker.bootstrap_servers for broker in self.brokers.values())

    def start(self) -> Self:
        """Starts an empty cluster, and returns when every broker knows of all the others."""
        if self._brokers:
            raise BrokerError("The cluster has been started already; stop() it first.")
        try:
            port = etcd.start(self._running)
            for node in range(1, self._size + 1):
                settings = etcd.broker_settings(node, self._size, port) | self._settings
                self._brokers[node] = broker = Broker(settings)
                self._running.callback(broker.stop)
            with ThreadPoolExecutor(self._size) as threads:
                list(threads.map(Broker._launch, self._brokers.values()))
            warn_of_unknown_keys(self._brokers[1]._started.unknown_keys)
            waiting.wait(self._api.missing_brokers, WAIT_SECONDS)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """Ends all processes and removes their directories, if that has not been done."""
        self._brokers = {}
        self._running.close()

    def __repr__(self) -> str:
        running = sum(broker.running for broker in self._brokers.values())
        return f"<Cluster with {running} of {self._size} brokers running>"

    def kill(self, node: int) -> None:
        """Crashes a broker with SIGKILL. The others take over once its session has timed out."""
        self._broker(node).kill()

    def restart(self, node: int) -> None:
        """Starts a broker again, after a clean shutdown if it is running.

        Returns when it is back in sync wherever there is a leader to copy from.
        """
        self._broker(node).restart()
        waiting.wait(lambda: self._api.out_of_sync(node), WAIT_SECONDS)

    def leader(self, topic: str, partition: int = 0) -> int:
        """The node id of a partition's leader. After a `kill`, it waits for the next one."""
        return waiting.when_available(lambda: self._api.leader(topic, partition), WAIT_SECONDS)

    def move_leader(self, topic: str, partition: int = 0, *, to: int | None = None) -> int:
        """Hands a partition to the broker `to`, or to the next in sync. Returns its node id."""
        leader = self.leader(topic, partition)
        if to is None:
            in_sync = self._api.in_sync(topic, partition)
            if not (others := [node for node in in_sync if node != leader]):
                raise BrokerError(f"{topic}-{partition} has no other replica that is in sync.")
            to = next((node for node in others if node > leader), others[0])
        path = f"{topic_path(topic)}/partitions/{partition}/leader"
        self._broker(leader)._api.post(path, broker=to)
        return self.leader(topic, partition)  # which waits until the others have heard

    def create_topic(
        self,
        topic: str,
        partitions: int | None = None,
        config: Config | None = None,
        *,
        replication_factor: int | None = None,
    ) -> None:
        """Returns when every running broker knows of it."""
        self._api.apis()[0].post(
            "/topics",
            name=topic,
            partitions=partitions,
            replication_factor=replication_factor,
            config=setting_texts(config),
        )
        self.leader(topic)

    def records(self, topic: str, *, partition: int | None = None) -> list[Record]:
        """What a `read_committed` consumer would read, once each partition has a leader."""
        read = super().records
        return waiting.when_available(lambda: read(topic, partition=partition), WAIT_SECONDS)

    def _broker(self, node: int) -> Broker:
        if node not in self.brokers:
            raise BrokerError(f"There is no broker {node!r}. The node ids are 1 to {self._size}.")
        return self._brokers[node]

    @property
    def _api(self) -> Router:
        return Router({node: each._api for node, each in self.brokers.items() if each.running})
