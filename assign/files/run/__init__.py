"""Where a job's partitions run. `assign.files.executors` chooses among these."""
