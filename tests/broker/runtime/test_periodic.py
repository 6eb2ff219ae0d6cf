import asyncio

import pytest
from structlog.testing import capture_logs

from broker.runtime.periodic import PeriodicJob


@pytest.mark.parametrize("failure", [OSError("disk"), ZeroDivisionError()])
def test_a_job_that_fails_is_logged_and_goes_on(failure):
    async def work():
        if len(logged) == 2:
            job.stop()
        raise failure

    job = PeriodicJob("sums", work, lambda: 0)
    with capture_logs() as logged:
        asyncio.run(job.run())
    assert [line["job"] for line in logged] == ["sums"] * 3


@pytest.mark.parametrize("pause_ms", [None, 2**63 - 1])
def test_waking_ends_the_longest_pause_and_stopping_lets_the_work_finish(pause_ms):
    finished = []

    async def work():
        job.stop()
        await asyncio.sleep(0)
        finished.append(True)

    job = PeriodicJob("waits", work, lambda: pause_ms)
    job.wake()
    asyncio.run(job.run())
    assert finished == [True]
