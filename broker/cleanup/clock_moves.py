"""Moves of the clock are on record, each with how far every log had been written by then."""

from msgspec import Struct

from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.metadata.table import Table
from broker.replicas.partition import Partition
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError

MAX_MOVED_MS = 1000 * 365 * 86_400_000


class Move(Struct, frozen=True):
    ms: int
    end_offsets: dict[str, int]  # a log that was empty, or did not exist, is left out


MOVES = Table("clock-moves", Move)  # numbered from 0


async def record_move(services: Services, ms: int) -> None:
    def decide(image: Image) -> Changes:
        moves = image.rows(MOVES)
        if ms < 0 or ms + sum(move.ms for move in moves.values()) > MAX_MOVED_MS:
            message = "The clock moves only forward, and by at most 1000 years in all."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        written = (each for each in services.partitions.all() if each.log.end_offset)
        ends = {_identity(each): each.log.end_offset for each in written}
        return MOVES.put(str(len(moves)), Move(ms, ends)) if ms else {}

    await services.metadata.change(decide)


def apply_moves(services: Services) -> None:
    """Sets the clock, and the timeline of every log, to what is on record."""
    rows = services.metadata.image.rows(MOVES)
    moves = [rows[number] for number in sorted(rows, key=int)]
    services.clock.moved_ms = sum(move.ms for move in moves)
    for partition in services.partitions.all():
        identity = _identity(partition)
        partition.log.timeline.set_moves((m.end_offsets.get(identity, 0), m.ms) for m in moves)


def _identity(partition: Partition) -> str:
    return f"{partition.topic_id.hex()}-{partition.index}"
