"""The group and transaction coordinators, and the runtime that they share."""
