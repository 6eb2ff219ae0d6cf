"""Failures that are the operator's to fix."""


class StartupError(Exception):
    """Stops start-up. It is shown as one line with no traceback, so it must name the cause."""
