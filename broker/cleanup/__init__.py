"""Carries out what `storage.cleanup` plans: retention, compaction and erasing.

`cleanup` is the way in, and keeps the timers. It runs `expiry`, `compaction` and `erasing`; the
last two rewrite segments on the threads of `rewriter`. Deleted files wait in `removals`. `outcomes`
are the reports, `clock_moves` records a test's moves of the clock, and `explain` puts the plans
into words. From `group_positions`, `followed_groups` tells retention what to keep, and `unread`
counts what it took too soon.
"""
