"""What the other parts may ask of `broker/bucket/`, which is imported only if there is a bucket."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from broker.replicas.partition import Partition
from storage.segment.segment import Segment


class BucketHooks(NamedTuple):
    heal: Callable[[Partition], Awaitable[None]]  # mends what it can of the damaged segments
    has_copy: Callable[[Segment], bool]
    make_room: Callable[[Partition, Segment], Awaitable[None]]  # tiers a rewritten one, if need be
    holds_back: Callable[[Partition], bool]  # a follower, while it gets its tiered segments
