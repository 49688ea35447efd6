"""One module per resource. Each exposes a `blueprint`, which the app registers."""
