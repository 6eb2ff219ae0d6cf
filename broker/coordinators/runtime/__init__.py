"""Runs a state machine on each partition of an internal topic.

`machine` says what a state machine must offer. A `shard` joins one to its partition: it replays the
records, appends new ones, and holds each reply until they are committed. `coordinator` loads and
drops shards as leadership moves.
"""
