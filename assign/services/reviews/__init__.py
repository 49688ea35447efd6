"""Reviewing draws.

While a review is `sealed`, nothing here returns an item's group or a figure for one group, and only
a dispute shows another reviewer's verdict. `route_guard.py` keeps other routes from telling.
"""
