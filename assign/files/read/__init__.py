"""From files to rows: inputs are cut into partitions, and each is read as batches of columns."""
