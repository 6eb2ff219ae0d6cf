"""One partition's log.

`log` holds the segments. A batch passes `validation`, or `replicated` on a follower. `append` then
asks `producers` whether it is a duplicate, asks `rolling` whether it needs a new segment, and
writes it. `flush` syncs the log, with its `epochs` and producer `snapshots`. Cleanup plans from a
`summary`, and replaces segments by a `swap`. `earlier_producers` serves a new follower. The
`manifest` lists the segments that must be there, and `losses` what damage has taken.
"""
