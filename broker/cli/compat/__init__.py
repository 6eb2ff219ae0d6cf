"""Stand-ins for those of Kafka's scripts that compose files and health checks call."""
