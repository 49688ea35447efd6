"""A/B experiment assignment by salted hash, with reproducible audit samples."""
