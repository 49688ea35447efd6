"""Reviewing draws.

While a review is `sealed`, nothing here returns an item's group, another reviewer's verdict or a
figure for one group. The API and the admin show what they are given, and need no such checks.
"""
