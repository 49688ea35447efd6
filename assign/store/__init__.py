"""Tables and queries. Callers own the transactions."""
