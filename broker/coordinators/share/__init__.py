"""What share groups have done with each record. Their members are in `groups.share`.

Three brokers take part, which may all be one.

The share `coordinator` keeps each share-partition's state in `__share_group_state`, as a `machine`
of `records`. Others reach it through the `persister`.

A partition's leader delivers. Its `manager` holds the members' `sessions`, and a `partition` for
each group that is reading. That tracks the records `in_flight`, is `acquiring` more from the log,
and writes `dead_letters`.

The group's coordinator starts, moves and deletes its `offsets`, and asks the leaders for the
`backlog`. `leaders` reaches the other brokers.
"""
