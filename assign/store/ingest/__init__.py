"""What has come in: events, exposures and links, and how far filing and spools have got.

On PostgreSQL, writers take turns by `writer_lock`. It guards all that they write, here and in
`health` and `samples`.
"""
