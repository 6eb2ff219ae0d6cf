"""While a pause is on record, no broker of the cluster deletes anything unless it is told to."""

from typing import Literal

from msgspec import Struct

from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.metadata.table import Table


class Pause(Struct, frozen=True):
    since_ms: int  # on the real clock
    cause: Literal["requested", "restored"]


PAUSE = Table("cleanup", Pause)
_ROW = "pause"


def pause_in(image: Image) -> Pause | None:
    return image.rows(PAUSE).get(_ROW)


def set_pause(pause: Pause | None) -> Changes:
    return PAUSE.put(_ROW, pause) if pause else PAUSE.delete(_ROW)
