"""The coordinators of `groups` and `transactions`, and the `runtime` that they share.

Each is a state machine whose records are kept in an internal topic.
"""
