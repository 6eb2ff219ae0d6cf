"""Runs a state machine on each partition of an internal topic."""
