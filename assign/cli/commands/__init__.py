"""One module per subcommand. Each exposes a `command`, imported only when it is run."""
