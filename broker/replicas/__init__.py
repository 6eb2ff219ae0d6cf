"""The partitions that this broker holds, as the event loop sees them.

`data_directories` claims the directories, each a `volume`, and `manager` opens a `partition` for
each `replica` that the metadata puts here, by `opening` its log unless that is `missing`. Writes go
through the directory's `journal_writer`, and wait in `purgatory` for its sync or for `followers`.
`journal_checkpoints` frees the journal by syncing logs with `log_flusher`. Fetches go through
`fetch_sessions` and `reading`. `housekeeping` has the periodic jobs. `health` says what is
unavailable, and `ends` how far behind a reader is.
"""
