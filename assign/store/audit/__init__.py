"""Tables and queries for samples, draws, exposures and health.

On PostgreSQL, writers lock in one order, so none can deadlock: the config, a batch's receipt,
streams by key, then health rows by experiment and phase. All else is guarded by one of those.
"""
