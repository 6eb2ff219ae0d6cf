"""Faults, the clock and reset: what `cordwood.testing=true` adds to the HTTP API."""
