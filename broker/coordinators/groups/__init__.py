"""Consumer groups and their committed offsets, kept in `__consumer_offsets`.

Handlers call `coordinator`, which finds the group's `machine`. That keeps a `table` of groups,
`offsets` and `timers`, and rebuilds it from `records`. Requests are functions on the table:
`membership`, `commits` and `removal`, with the two group protocols in `classic` and `consumer`.
The members of `share` groups are here too.
`overview` describes groups for the HTTP API, to which `lag` adds what leaders know.
`positions` works out lag and resets.
"""
