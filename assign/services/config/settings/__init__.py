"""What can be set on an experiment or a metric. Nothing here reads or writes the store."""
