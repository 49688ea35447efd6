"""Events, the groups that they belong to, and the manifests from which a draw is replayed."""
