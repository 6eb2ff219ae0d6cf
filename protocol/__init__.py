"""Kafka's bytes as messages and record batches, and back. No I/O."""
