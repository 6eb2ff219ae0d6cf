"""A module for each subcommand of `cordwood`."""
