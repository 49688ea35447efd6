"""Restarts open clients in a forked child, and closes them when the process ends."""

import atexit
import os
from collections.abc import Callable
from multiprocessing.util import Finalize, register_after_fork

# How to close each open client, and how to restart it.
_open: dict[Callable[[], None], Callable[[], None]] = {}


def register(close: Callable[[], None], after_fork: Callable[[], None]) -> None:
    _open[close] = after_fork


def unregister(close: Callable[[], None]) -> None:
    _open.pop(close, None)


def _restart_all() -> None:
    for after_fork in list(_open.values()):
        after_fork()


def _close_all() -> None:
    for close in list(_open):
        close()


def _close_with_worker(close_all: Callable[[], None]) -> None:
    """A `multiprocessing` child skips `atexit`, and runs only the finalizers made in it."""
    Finalize(None, close_all, exitpriority=0)


atexit.register(_close_all)
_close_with_worker(_close_all)
register_after_fork(_close_all, _close_with_worker)
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_restart_all)
