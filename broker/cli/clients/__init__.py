"""How commands talk to a broker: Kafka's protocol, and the HTTP API."""
