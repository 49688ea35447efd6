"""Reviewing draws.

While a review is `sealed`, nothing here returns an item's group or a figure for one group, and only
a dispute shows another reviewer's verdict. `seals.py` keeps the rest of the product from telling.
"""
