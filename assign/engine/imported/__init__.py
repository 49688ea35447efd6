"""Other systems' hashing and conditions, as imported experiments keep them.

docs/moving-in.md specifies them. A native decision runs none of this code.
"""
