"""The coordinators of `groups`, `share` groups and `transactions`, and the `runtime` under them.

Each is a state machine whose records are kept in an internal topic.
"""
