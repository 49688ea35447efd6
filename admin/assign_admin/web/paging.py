"""One page of a long list."""

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

from flask import request

ItemT = TypeVar("ItemT")


class Paged(Generic[ItemT]):
    """The page that the query's `page` names, or the nearest one."""

    def __init__(self, every: Sequence[ItemT], size: int) -> None:
        self.total = len(every)
        self.pages = max(1, math.ceil(self.total / size))
        self.number = min(max(1, request.args.get("page", 1, type=int)), self.pages)
        self.first = (self.number - 1) * size + 1
        self.last = min(self.number * size, self.total)
        self.shown = every[self.first - 1 : self.last]
