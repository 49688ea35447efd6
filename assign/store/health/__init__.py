"""What health is read from. Writers keep the order of locks that `assign.store.ingest` gives."""
