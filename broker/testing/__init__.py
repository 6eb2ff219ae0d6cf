"""Faults, the clock and reset: what `cordwood.testing=true` adds to the HTTP API.

`routes` takes the calls, for `faults` and `reset`. A fault's error response is built by `refusals`,
from the `shapes` of each API.
"""
