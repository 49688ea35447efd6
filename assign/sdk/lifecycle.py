"""How processes begin and end. Hooks only make a client prompter: it is right without them."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from multiprocessing.util import Finalize, register_after_fork

# What each open client does at exit, and after a fork.
_open: dict[Callable[[], None], Callable[[], object]] = {}
_locks: "dict[int, threading.RLock]" = {}


def register(at_exit: Callable[[], None], after_fork: Callable[[], object]) -> None:
    _open[at_exit] = after_fork


def unregister(at_exit: Callable[[], None]) -> None:
    _open.pop(at_exit, None)


def process_lock() -> "threading.RLock":
    """New in each process, so a child never finds it held by a thread of its parent."""
    return _locks.setdefault(os.getpid(), threading.RLock())


def is_uwsgi_master() -> bool:
    """It forks without Python's hooks, so a thread here could leave a worker's locks held."""
    uwsgi = sys.modules.get("uwsgi")
    if uwsgi is None or not hasattr(uwsgi, "worker_id"):
        return False
    return uwsgi.worker_id() == 0 and uwsgi.masterpid() in (0, os.getpid())


def threads_run_when_idle() -> bool:
    """Before 2.0.27, uWSGI by default lets threads run only while a request waits."""
    return bool(getattr(sys.modules.get("uwsgi"), "has_threads", True))


def _restart_all() -> None:
    for after_fork in list(_open.values()):
        after_fork()


def _close_all() -> None:
    for at_exit in list(_open):
        at_exit()


def _close_with_worker(close_all: Callable[[], None]) -> None:
    """A `multiprocessing` child skips `atexit`, and runs only the finalizers made in it."""
    Finalize(None, close_all, exitpriority=0)


atexit.register(_close_all)
_close_with_worker(_close_all)
register_after_fork(_close_all, _close_with_worker)
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_restart_all)
