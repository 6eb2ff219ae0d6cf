"""Limits on how fast clients and replicas may use a broker.

`switch` holds whichever limits are set, and is all that a broker without any imports. `clients`
limits users and client ids, `connections` the addresses that connect, and `replication` the
replicas that are out of sync. Each counts use in a `token_bucket`. `entities` says whom a stored
quota can name, and what it can limit. `broker.requests.throttle` applies `clients` to a request.
"""
