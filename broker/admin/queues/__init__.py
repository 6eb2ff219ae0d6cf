"""Share groups as an operator sees them, from any broker: an `overview`, and `redrive`, which
keeps its `positions`.
"""
