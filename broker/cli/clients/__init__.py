"""How commands talk to a broker: Kafka's protocol, and the HTTP API.

`kafka` gives a command its options, which `client_settings` turns into a `client`. `topic_calls`,
`group_calls` and `offsets` make requests with that. `http` stands alone.
"""
