"""The connections that logged in with SCRAM, so that they can end when their user is removed."""

from collections.abc import Callable

from broker.metadata.image import Image
from broker.security.tables import CREDENTIALS


class ScramLogins:
    def __init__(self) -> None:
        self._rows: dict[Callable[[], None], str] = {}

    def add(self, row: str, on_removal: Callable[[], None]) -> None:
        self._rows[on_removal] = row

    def discard(self, on_removal: Callable[[], None]) -> None:
        self._rows.pop(on_removal, None)

    def follow(self, previous: Image, image: Image) -> None:
        """A new password ends nothing, so that passwords can be changed without a gap."""
        if image.differs(previous, CREDENTIALS):
            rows = image.rows(CREDENTIALS)
            for on_removal in [each for each, row in self._rows.items() if row not in rows]:
                on_removal()
