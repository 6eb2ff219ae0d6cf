"""Retention and the log cleaner."""
