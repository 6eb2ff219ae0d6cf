"""The way from a frame to a handler, and from its response back to a frame.

`listeners` accepts connections, and `guard` and `sasl_gate` require TLS or a login. `dispatch`
decodes each frame, finds its handler in `registry`, and calls it with a `context`, which offers the
broker's `parts`. A handler that must wait returns a `delayed` response. While quotas are set, a
`throttle` surrounds the handler. `any_broker` lets the broker make requests of its own. The other
modules hold what several handlers share.
"""
