"""A segment and its indexes."""
