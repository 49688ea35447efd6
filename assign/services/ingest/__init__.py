"""Taking in events and exposures.

An event comes in through `events`. Then `filing` asks `attribution` for its groups, and hands it to
`reservoir_updates`. An exposure comes in through `exposures` or `spool`, and ends in
`first_exposures`.
"""
