"""Opening a log, and mending what is wrong with it.

`startup` opens a log by `loading` each segment, and passes bad bytes to `quarantine`. `repair`
rebuilds indexes while the log is in use.
"""
