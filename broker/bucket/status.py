"""How far the bucket is behind the broker, for health, the metrics and the HTTP API."""

from collections.abc import Iterator

from broker.runtime.health import Reason
from broker.runtime.metrics import Family, family, single
from storage.clock import Clock
from storage.remote.bucket import Bucket

LATE_INTERVALS = 6
FAILING_ATTEMPTS = 5  # in a cluster, an election spoils one or two


class BucketStatus:
    def __init__(self, bucket: Bucket, interval_ms: int, clock: Clock) -> None:
        self.history: str | None = None
        self.last_point_ms: int | None = None  # of those since the start
        self.problem: str | None = None  # why the last attempt gave no point
        self.attempts = 0  # since the last whole point
        self.sweep_problem: str | None = None
        self.other_histories: list[str] = []  # of this cluster, at the last sweep
        self.lost_packs = 0  # likewise: those that are gone, and held tiered records
        self.swept_bytes: int | None = None  # likewise: the packs, less all that had been sent
        self._bucket, self._interval_ms, self._clock = bucket, interval_ms, clock
        self._current_ms = clock.real_ms()

    def note_point(self, time_ms: int) -> None:
        self.last_point_ms = time_ms
        self.note_current(time_ms)

    def note_problem(self, problem: str) -> None:
        self.problem = problem
        self.attempts += 1

    def note_current(self, time_ms: int) -> None:
        self._current_ms, self.problem, self.attempts = max(self._current_ms, time_ms), None, 0

    @property
    def stored_bytes(self) -> int | None:
        return None if self.swept_bytes is None else self.swept_bytes + self._bucket.sent_pack_bytes

    @property
    def age_ms(self) -> int:
        """Since the bucket was last known to lack nothing. An idle broker's point does not age."""
        return max(self._clock.real_ms() - self._current_ms, 0)

    @property
    def is_late(self) -> bool:
        return self.age_ms > LATE_INTERVALS * self._interval_ms

    @property
    def is_failing(self) -> bool:
        return (self.is_late and self.attempts >= FAILING_ATTEMPTS) or bool(self.sweep_problem)

    def view(self) -> dict[str, object]:
        return {
            "url": self._bucket.url,
            "history": self.history,
            "other_histories": self.other_histories,
            "last_point_ms": self.last_point_ms,
            "age_ms": self.age_ms,
            "late": self.is_late,
            "problem": self.problem or self.sweep_problem,
            "stored_bytes": self.stored_bytes,
        }

    def reasons(self) -> Iterator[Reason]:
        if self.is_late:
            cause = self.problem or "the next one is still being sent"
            text = f"The bucket's last point is {self.age_ms // 1000} s old: {cause}."
            yield Reason("bucket_behind", text)
        if self.sweep_problem:
            text = f"Nothing is being removed from the bucket: {self.sweep_problem}."
            yield Reason("bucket_not_swept", text)
        if self.lost_packs:
            text = (
                f"{self.lost_packs} object(s) with tiered records are gone from the bucket. Put "
                "them back, or delete those records with `cordwood topics trim`."
            )
            yield Reason("bucket_lost_objects", text)

    def metrics(self) -> Iterator[Family]:
        doc = "Since the bucket was last known to lack nothing."
        yield single("bucket_point_age_seconds", doc, self.age_ms / 1000)
        yield single("bucket_stored_bytes", "Of records in the bucket.", self.stored_bytes)
        yield single("bucket_sent_bytes_total", "Sent to the bucket.", self._bucket.sent_bytes)
        requests = self._bucket.requests.copy().items()
        yield family("bucket_requests_total", "Without retries and pages.", "kind", requests)
