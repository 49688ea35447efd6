"""What has come in: batches, exposures, and how far streams and spools have got.

On PostgreSQL, writers take turns by `writer_lock`. It guards all that they write, here and in
`health` and `samples`.
"""
