"""Background work on logs: retention, cleaning, flushing and checkpoints."""
