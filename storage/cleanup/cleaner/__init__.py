"""Compaction, and the erasing of one key: both rewrite closed segments without some records.

`plan` decides what to clean. A `round` or an `erasure` filters `chunks` of batches, and `rewrite`
replaces the segments, at the `pace` that is allowed. `transactions` and `horizons` tell when
markers and tombstones may go.
"""
