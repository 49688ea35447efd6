"""An experiment's results: did it win, by how much, and can it stop?

`refresher` has `job_process` run `compute_job`, which stores a `report`. `reading` gives it out.
"""
