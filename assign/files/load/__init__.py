"""Sending the rows of files to a store, as events or as exposures."""
