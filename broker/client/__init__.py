"""The Kafka client with which brokers call each other, and commands call brokers.

`client` connects, logs in and keeps connections for reuse. `connection` carries one request at a
time, in the newest version that both sides know. Neither decides which broker to ask: that is for
`broker.cluster.peers` and `broker.cli.clients.client`.
"""
