"""The HTTP side: the JSON API, metrics and the console. `listener` is all that a start loads."""
