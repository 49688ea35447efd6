"""The events that metrics read, the query that sums them, and the results that are stored."""
