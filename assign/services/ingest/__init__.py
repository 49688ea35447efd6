"""Taking in events and exposures."""
