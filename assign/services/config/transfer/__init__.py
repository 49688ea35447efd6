"""Config as a file: exporting it, applying it, and promoting an experiment to another store."""
