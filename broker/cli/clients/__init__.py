"""How commands talk to a broker: Kafka's protocol, and the HTTP API.

`kafka` gives a command its options, which `client_settings` turns into a `client`. `leaders` and
`coordinators` find the broker to ask, and the other modules make the requests for one subject each.
`advice` words what goes wrong. `http` stands alone.
"""
