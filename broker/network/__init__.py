"""Sockets and frames. Knows nothing of what a frame means.

A `connection` cuts frames from its `inbox`, gives each to a `frame_handler`, and sends the replies
in order from its `outbox`. `pool` holds all connections, and limits their memory with a `budget`.
`sockets` and `addresses` help to bind and to advertise a listener.
"""
