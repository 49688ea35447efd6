"""Work on the stored data as a whole: erasing, pruning, copying and moving it."""
