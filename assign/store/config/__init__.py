"""The current config, and its history."""
