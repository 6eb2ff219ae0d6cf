"""Opening a log, and mending what is wrong with it.

`startup` opens a log by `loading` its `files`, and passes bad bytes to `quarantine`. `audit`
records what is lost, and `transactions` replaces the markers that went with it. While the log is in
use, `scrub` looks for damage and `repair` rebuilds indexes.
"""
