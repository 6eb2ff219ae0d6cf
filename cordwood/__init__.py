"""A Kafka broker that you can pip install."""
