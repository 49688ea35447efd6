"""Taking in events and exposures, and reading samples, draws and health."""
