"""What has come in: batches, exposures, and how far streams and spools have got.

On PostgreSQL, writers lock in one order, so none can deadlock: the config, a batch's receipt,
streams by key, then health rows by experiment and phase. All else that they write, here and in
`health` and `samples`, is guarded by one of those.
"""
