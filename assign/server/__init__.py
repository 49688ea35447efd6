"""One server process: how a request reaches its endpoint, and what the process holds meanwhile."""
