"""Reservoirs: each keeps a sample of a stream, and can be saved and merged."""
