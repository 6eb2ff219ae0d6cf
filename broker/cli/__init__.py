"""The `cordwood` command: a module per subcommand, listed in `main`."""
