"""One module per resource. Each declares its endpoints with a `Router` named `route`."""
