"""The `assign` command."""
