"""Reading samples, estimating from them, and freezing them as draws."""
