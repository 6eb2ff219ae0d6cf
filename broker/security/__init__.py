"""Who is calling, and what they may do.

A listener's `listener_settings` set up `tls`, with `stores`, `tls_layer` and `principals`, and
`sasl`, with `jaas` and the mechanisms `plain` and `scram`. `authorizer` decides by `acls`, in the
terms of `access`. `tables` keeps ACLs and users in the metadata. `client` is for logging in to
other brokers.
"""
