"""Sampling files in one pass. Sampling plain lines loads no Arrow."""

from assign.files.sampling.job import sample_files
from assign.files.sampling.plan import Plan
from assign.files.sampling.result import FileSample
from assign.files.sampling.saving import load_sample, merge_samples, save_sample

__all__ = ["FileSample", "Plan", "load_sample", "merge_samples", "sample_files", "save_sample"]
