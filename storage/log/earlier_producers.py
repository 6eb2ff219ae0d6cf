"""What a log knew of its producers at an earlier offset, for a replica that starts there."""

from collections.abc import Callable

from protocol.records.batch import read_header
from storage.log.log import Log
from storage.log.producers import Producers
from storage.log.snapshots import format_snapshot, parse_snapshot
from storage.segment.reading import read_batches
from storage.segment.segment import SNAPSHOT, file_name, parse_file_name


def prepare_snapshot(log: Log, offset: int) -> Callable[[], bytes]:
    """Call it on the loop, and its result on a thread. That covers the batches below `offset`."""
    folder, segments = log.folder, log.snapshot()
    unsaved = dict(log.durability.unsaved_snapshots)

    def newest_snapshot() -> tuple[int, Producers]:
        files = filter(None, map(parse_file_name, folder.names()))
        for at in sorted({at for at, suffix in files if suffix == SNAPSHOT} | {*unsaved})[::-1]:
            if at <= offset:
                content = unsaved[at]() if at in unsaved else folder.read(file_name(at, SNAPSHOT))
                if producers := parse_snapshot(content or b""):
                    return at, producers
        return 0, Producers()

    def replay() -> bytes:
        start, producers = newest_snapshot()
        between = [s for s in segments if s.next_offset > start and s.base_offset < offset]
        for batch in read_batches(between, start, offset):
            producers.replay(read_header(batch), batch, 0)
        return format_snapshot(producers)

    return replay
