"""Counting what has come in, and judging from it whether an experiment is healthy."""
