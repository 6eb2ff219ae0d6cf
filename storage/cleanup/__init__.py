"""Retention and the log cleaner.

`retention` removes whole segments, and `cleaner` rewrites them. Each first makes a plan, which
changes nothing, and `explain` looks ahead with the same plans. `unread` counts what was removed.
"""
