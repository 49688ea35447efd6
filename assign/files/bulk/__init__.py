"""Assigning every row of a file to its group."""

from assign.files.bulk.job import BulkReport, assign_files

__all__ = ["BulkReport", "assign_files"]
