"""The partitions that this broker holds, as the event loop sees them."""
