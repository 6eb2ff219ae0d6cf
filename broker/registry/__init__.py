"""A schema registry with Confluent's REST API, whose state is the compacted topic `_schemas`.

Every broker has a `store`, which replays that topic's `records` into a `state`, and writes through
the topic's `leader`. `registering` and `deleting` decide what to write, and `parsing` gives them
schemas in the `formats`. `listener` holds the port, and loads `app` for the first caller; its
`routes` ask `access` what that caller may do. `framing` finds the schema id in a record, for
`validation` on topics and for `decoding` in the admin API. `errors` has the API's error codes.
Only `switch`, which hands out the store, is loaded while the registry is unused.
"""
