"""A/B experiment assignment by salted hash, with reproducible audit samples."""

# Not read from metadata, since either of two distributions may have installed this file.
SDK_VERSION = "0.1.0"
