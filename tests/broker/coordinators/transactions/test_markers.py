from types import SimpleNamespace

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.markers import LocalMarkerWriter
from protocol.errors import ErrorCode, KafkaError
from protocol.records.markers import Marker
from storage.clock import Clock


async def test_a_marker_is_not_written_if_its_partition_was_lost_and_regained_meanwhile():
    async def committed(_offset):
        partitions[1].term += 1

    partitions = [
        SimpleNamespace(
            term=0,
            log=SimpleNamespace(end_offset=1),
            append_own=lambda batch: None,
            committed=committed,
            refusal=lambda: KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER),
        )
        for _ in range(2)
    ]
    writer = LocalMarkerWriter(
        SimpleNamespace(lead=lambda _, index, _epoch: partitions[index]), Clock()
    )
    results = await writer.write(Producer(7, 0), Marker(True, 0), [("t", 0), ("t", 1)])
    assert results == {("t", 0): ErrorCode.NONE, ("t", 1): ErrorCode.NOT_LEADER_OR_FOLLOWER}
