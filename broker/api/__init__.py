"""A thin module per Kafka API, and the registry that finds them."""
