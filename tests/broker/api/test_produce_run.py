"""A run of Produce requests in which the disk fills."""

import errno
from time import monotonic
from types import SimpleNamespace

import pytest

from broker.api import produce_run
from broker.replicas import data_directories
from broker.requests.context import Call
from harness.client import PRODUCE_VERSION, produce_request
from protocol.errors import ErrorCode
from tests.broker.cleanup.rig import Rig
from tests.storage.rig import QuickFiles, batch_of


class FailsOnce(QuickFiles):
    """As a full disk does, on which the reserve then makes room."""

    armed = False

    def write(self, file, data, position):
        if self.armed:
            self.armed = False
            raise OSError(errno.ENOSPC, "No space left on device")
        super().write(file, data, position)


@pytest.mark.parametrize("stored", [0, 1], ids=["one at a time", "joined"])
async def test_the_rest_of_the_run_leaves_the_reserve_alone(tmp_path, monkeypatch, stored):
    files = FailsOnce()
    monkeypatch.setattr(data_directories, "Files", lambda: files)
    monkeypatch.setattr(produce_run, "RUN_SECONDS", 1000)
    rig = await Rig(tmp_path).start()
    try:
        await rig.create("events", partitions=2)
        for index in [0, 1] * stored:
            rig.put("events", "k=v", index=index)
        node = SimpleNamespace(clock=rig.clock, partitions=rig.partitions, authorizer=None)
        call = Call(node, None, PRODUCE_VERSION, "tests", monotonic())
        requests = [produce_request("events", memoryview(batch_of(b"x")), n) for n in (0, 0, 1, 1)]
        files.armed = True
        handled = produce_run.handle(requests, call)
        results = [each.responses[0].partition_responses[0] for each in handled]
        assert [each.error_code for each in results] == [ErrorCode.KAFKA_STORAGE_ERROR] * 4
        assert [rig.partition("events", index).log.end_offset for index in (0, 1)] == [stored] * 2
    finally:
        await rig.stop()
