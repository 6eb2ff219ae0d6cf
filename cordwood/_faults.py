"""A test's handle on an injected fault."""

from contextlib import suppress

from cordwood._http import Api
from cordwood._types import BrokerError


class Fault:
    """What `Broker.inject` returns. It stays readable after the fault or the broker is gone."""

    def __init__(self, api: Api, fault_id: str) -> None:
        self._api = api
        self._path = f"/faults/{fault_id}"
        self._fired = 0
        self._removed = False

    @property
    def fired(self) -> int:
        """How many requests it has struck."""
        self._ask("GET")
        return self._fired

    def remove(self) -> None:
        """Ends the fault early. Requests that it is delaying go on at once."""
        self._ask("DELETE")
        self._removed = True

    def __repr__(self) -> str:
        return f"<Fault fired={self.fired}>"

    def _ask(self, method: str) -> None:
        if not self._removed:
            with suppress(BrokerError):  # it has ended with a reset or with its process
                self._fired = self._api.call(method, self._path)["fired"]
