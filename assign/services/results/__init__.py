"""An experiment's results: did it win, by how much, and can it stop?"""
