"""A data directory: its identity, its checkpoints and its logs.

`layout` reads what is there. `directory` creates, opens and discards logs, and keeps their offsets
in `checkpoints`, the chief of which is the `inventory`. `truncation` cuts a log back or opens it
again, and `reserve` keeps space for a full disk.
"""
