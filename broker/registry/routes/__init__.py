"""The REST API, by the first part of its paths. `exchange` has what the routes share."""
