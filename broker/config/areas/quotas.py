"""How [quotas](quotas.md) are measured, and the rates of replication."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import LONG_MAX, Int, Long


class QuotaSettings:
    quota_window_num: Annotated[
        int, Is(Int(1), "A client's burst is this many windows at its rate, less one.")
    ] = 11
    quota_window_size_seconds: Annotated[int, Is(Int(1), "The length of such a window.")] = 1
    controller_quota_window_num: Annotated[
        int, Is(Int(1), "A burst of changes to partitions is this many windows at their rate.")
    ] = 11
    controller_quota_window_size_seconds: Annotated[
        int, Is(Int(1), "The length of such a window.")
    ] = 1
    replication_quota_window_num: Annotated[
        int, Is(Int(1), "A burst of replication is this many windows at its rate, less one.")
    ] = 11
    replication_quota_window_size_seconds: Annotated[
        int, Is(Int(1), "The length of such a window.")
    ] = 1
    leader_replication_throttled_rate: Annotated[
        int, Is(Long(0), "Bytes a second sent for throttled replicas.", live=True, hidden=True)
    ] = LONG_MAX
    follower_replication_throttled_rate: Annotated[
        int, Is(Long(0), "Bytes a second fetched for throttled replicas.", live=True, hidden=True)
    ] = LONG_MAX
