"""Reservoirs and draws. Writers keep the order of locks that `assign.store.ingest` gives."""
