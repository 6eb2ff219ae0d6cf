"""Takes each question about a cluster to the running broker that can answer it."""

from typing import Any

from cordwood._http import Api, topic_path
from cordwood._types import BrokerError

NO_LEADER, UNKNOWN = "LEADER_NOT_AVAILABLE", "UNKNOWN_TOPIC_OR_PARTITION"


class Router:
    def __init__(self, running: dict[int, Api]) -> None:
        self._running = running  # by node id

    def apis(self) -> list[Api]:
        if not self._running:
            raise BrokerError("No broker is running; restart() brings one back.")
        return list(self._running.values())

    def topics(self) -> list[dict[str, Any]]:
        return self.apis()[0].topics()

    def topic(self, name: str) -> dict[str, Any]:
        return next(filter(None, self._views(name)))

    def queue(self, name: str) -> dict[str, Any]:
        return self.apis()[0].queue(name)

    def group(self, name: str) -> dict[str, Any]:
        for api in self.apis():
            try:
                return api.group(name)
            except BrokerError as error:
                if error.code != "GROUP_ID_NOT_FOUND":
                    raise
        raise BrokerError(f"No running broker has a group {name!r}.", "GROUP_ID_NOT_FOUND")

    def page(self, topic: str, partition: int, offset: int, limit: int) -> dict[str, Any]:
        api = self._running[self.leader(topic, partition)]
        try:  # a search is refused while a new leader might show less than the one before it did
            api.get(f"{topic_path(topic)}/records?partition={partition}&limit=1&clip=0")
        except BrokerError as error:
            if error.code != "OFFSET_NOT_AVAILABLE":
                raise
            message = (
                f"The new leader of {topic}-{partition} cannot tell what is committed until "
                "min.insync.replicas are in sync."
            )
            raise BrokerError(message, NO_LEADER) from None
        return api.page(topic, partition, offset, limit)

    def leader(self, topic: str, partition: int) -> int:
        """Raises BrokerError, with the code `NO_LEADER` until all name the same running broker."""
        states = [_partition(view, partition) for view in self._views(topic)]
        if not any(states):
            raise BrokerError(f"{topic} has no partition {partition}.", UNKNOWN)
        leader, *others = {state and state["leader"] for state in states}
        if others or leader not in self._running:
            raise BrokerError(f"{topic}-{partition} has no running leader.", NO_LEADER)
        return int(leader)

    def in_sync(self, topic: str, partition: int) -> list[int]:
        """Of the running brokers."""
        replicas = self.topic(topic)["partitions"][partition]["replicas"]
        return sorted(self._running.keys() & {r["broker"] for r in replicas if r["in_sync"]})

    def missing_brokers(self) -> str | None:
        for node, api in self._running.items():
            known = {each["node_id"] for each in api.get("/broker")["brokers"] if each["running"]}
            if missing := self._running.keys() - known:
                return f"Broker {node} has not heard of broker {min(missing)}."
        return None

    def out_of_sync(self, node: int) -> str | None:
        """Names a partition in which any broker has yet to see that one catch up."""
        for api in self.apis():
            for name in (each["name"] for each in api.topics()):
                for state in api.topic(name)["partitions"]:
                    if state["leader"] in self._running and any(
                        each["broker"] == node and not each["in_sync"] for each in state["replicas"]
                    ):
                        return f"Broker {node} is not in sync in {name}-{state['partition']}."
        return self.missing_brokers()

    def _views(self, topic: str) -> list[dict[str, Any] | None]:
        """Each broker's, or None from one that has not heard of the topic. Some broker has."""
        views: list[dict[str, Any] | None] = []
        for api in self.apis():
            try:
                views.append(api.topic(topic))
            except BrokerError as error:
                if error.code != UNKNOWN:
                    raise
                views.append(None)
                unknown = error
        if not any(views):
            raise unknown
        return views


def _partition(topic: dict[str, Any] | None, index: int) -> Any:
    return topic["partitions"][index] if topic and 0 <= index < topic["partition_count"] else None
