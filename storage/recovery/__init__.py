"""Opening a log, and mending what is wrong with it."""
