"""The background pass, on a real log and a clock that only its pauses move."""

from types import SimpleNamespace

import pytest

from broker.damage import scrub
from broker.runtime.workers import Workers
from tests.broker.damage.rig import flip
from tests.storage.rig import NOW, Rig


class Stopped(Exception):
    pass


class Bench:
    def __init__(self, path):
        self.rig = Rig(path).start()
        self.rig.fill(4)
        self.now_ms, self.pauses, self.repaired, self.stop_after = NOW, [], [], None
        self.settings = SimpleNamespace(cordwood_scrub_max_bytes_per_second=10)

    async def sleep(self, seconds):
        if len(self.pauses) == self.stop_after:
            raise Stopped
        self.pauses.append(seconds)
        self.now_ms += int(seconds * 1000)

    async def repair(self, partition):
        self.repaired += [segment.base_offset for segment in partition.log.damaged_segments]

    def real_ms(self):
        return self.now_ms

    async def run(self):
        """As a broker that has just started."""
        partition = SimpleNamespace(name="events-0", log=self.rig.log, online=True)
        volume = SimpleNamespace(directory=self.rig.directory)
        partitions = SimpleNamespace(all=lambda: [partition], volumes=[volume])
        image = SimpleNamespace(config=SimpleNamespace(settings=self.settings))
        workers = Workers()
        try:
            await scrub.Scrub(
                partitions, self, SimpleNamespace(image=image), workers, self
            ).run_if_due()
        finally:
            await workers.stop()


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    monkeypatch.setattr(scrub, "asyncio", SimpleNamespace(sleep=bench.sleep))
    return bench


async def test_it_keeps_to_its_rate_and_returns_when_the_next_pass_is_due(bench):
    await bench.run()
    assert sum(bench.pauses) == pytest.approx(bench.rig.log.size / 10)
    flip(bench.rig.file(20))
    await bench.run()
    assert bench.repaired == []
    bench.now_ms = NOW + scrub.PASS_MS
    await bench.run()
    assert bench.repaired == [20]


async def test_it_goes_on_where_it_was_after_a_restart(bench):
    bench.stop_after = 3
    with pytest.raises(Stopped):
        await bench.run()
    bench.stop_after, bench.pauses = None, []
    await bench.run()
    assert len(bench.pauses) == 2


async def test_a_rate_of_zero_turns_it_off(bench):
    bench.settings.cordwood_scrub_max_bytes_per_second = 0
    flip(bench.rig.file(0))
    await bench.run()
    assert (bench.pauses, bench.repaired) == ([], [])
