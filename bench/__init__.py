"""Measures cordwood beside Apache Kafka. See `python -m bench --help`."""
