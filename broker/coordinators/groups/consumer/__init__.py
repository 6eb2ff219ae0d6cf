"""Groups of the consumer protocol (KIP-848), in which the broker assigns the partitions.

`group` is the state. `heartbeat` and `departure` change it through `pending`, which asks
`assignors` for a target and `reconciliation` for each member's next step towards it. `sessions`
times members out. `classic_members` and `migration` let both protocols share a group.
"""
