"""Who is calling, and what they may do.

A listener's `listener_settings` set up `tls`, with `stores`, `tls_layer` and `principals`, and
`sasl`, with `jaas` and the mechanisms `plain`, `scram` and `oauthbearer`. `tokens` validates OAuth
tokens by the keys in `jwks`, and `scram_logins` ends a removed user's connections. `authorizer`
decides by `acls`, in the terms of `access`, and `verdict` says why. `tables` keeps ACLs and users
in the metadata. `client` is for logging in to other brokers. `status` has what the metrics and the
health check report.
"""
