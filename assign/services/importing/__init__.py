"""Moving experiments in from other systems: each one exactly, or not at all."""
