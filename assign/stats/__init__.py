"""Estimates, the sample ratio test, sample sizes and agreement. Pure: no I/O and no clock."""
