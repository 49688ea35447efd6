"""Experiments, layers and holdouts: reading, changing, previewing and explaining them."""
