"""Samples, estimates and the sample ratio test. Pure: no I/O and no clock."""
