"""Turns the directories of a stopped, single-node Apache Kafka into a data directory of ours.

`source` reads the directories. `metadata_log` yields Kafka's `records`, which `replay` adds up.
`plan` decides from that and from `settings` what to keep, and `target` writes it.
"""
