"""Groups of the classic protocol, in which one of the members assigns the work.

`group` is the state. `join` and `membership` answer requests, and `rebalance` moves the group from
phase to phase.
"""
