"""A module for each part of the HTTP API, listed in `broker.admin.app`."""
