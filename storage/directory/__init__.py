"""A data directory: its identity, its checkpoints and its logs."""
