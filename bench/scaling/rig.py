"""What the scaling cases share: a broker of their own, and ways to look at it."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bench.measure import Round, cpu_seconds, resident_mb, scratch_directory
from bench.payloads import produce_frame, random_batch
from bench.replay import replay
from harness.brokers import Cordwood, launch_cordwood
from harness.processes import Child

Readings = dict[str, float]

# Long enough to include the broker's slowest periodic job.
IDLE_SECONDS = 31
TURNS = 21
PRODUCES = 5_000


class Limited(Cordwood):
    """Under `ulimit -n 1024`."""

    def _launch(self) -> Child:
        prefix = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"]
        arguments: list[str | Path] = ["serve", self._settings_path]
        return launch_cordwood(arguments, self.log_path, cwd=self.home, prefix=prefix)


@contextmanager
def own_broker(
    settings: Mapping[str, object] | None = None, kind: type[Cordwood] = Cordwood
) -> Iterator[Round]:
    with (
        scratch_directory() as home,
        kind(home, {"group.initial.rebalance.delay.ms": 0, **(settings or {})}) as broker,
    ):
        yield Round(broker, 0.1)


def at_rest(this: Round) -> Readings:
    """What the broker costs while nothing happens, and what one small write then costs."""
    time.sleep(6)  # for the first checkpoint
    before = cpu_seconds(this.broker)
    time.sleep(IDLE_SECONDS)
    idle = cpu_seconds(this.broker) - before
    # In short turns with an empty broker, so that both meet the same noise.
    with own_broker() as empty:
        ratios = [_produce_cost(this) / _produce_cost(empty) for _ in range(TURNS)]
    return {
        "idle CPU, %": 100 * idle / IDLE_SECONDS,
        "a produce's CPU, over an empty broker's": statistics.median(ratios),
        "resident MB": resident_mb(this.broker),
    }


def _produce_cost(this: Round) -> float:
    with this.broker.connect() as client:
        topic = client.create_topic()
    script = [produce_frame(topic, 0, random_batch(1, 100))] * PRODUCES
    before = cpu_seconds(this.broker)
    replay(this, [script])
    cost = cpu_seconds(this.broker) - before
    this.expect_stored(topic, 1, PRODUCES)
    return cost


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
