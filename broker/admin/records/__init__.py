"""Reading and writing a topic's records, through its partitions' leaders.

`search` merges the partitions by time, within a bound. It reads each with a `reader`, which gets
batches by `fetching` and keeps the records that pass its `criteria`. A `cursor` says where to go
on. `writing` produces.
"""
