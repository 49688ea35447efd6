"""Puts one server process together."""

import gc
import sys
from collections.abc import Callable
from dataclasses import replace

from flask import Flask

from assign.api.endpoints import every_endpoint
from assign.api.mounting import mount_api
from assign.api.openapi import mount_docs
from assign.server.gateway import Gateway
from assign.server.worker import Worker
from assign.settings import load_settings
from assign_admin.app import mount_admin


def create_app(*more_pages: Callable[[Flask, Worker], None]) -> Gateway:
    """Runs in each worker process."""
    worker = Worker(load_settings())
    endpoints = every_endpoint()
    if worker.settings.public_metrics:
        endpoints = [replace(e, permission=None) if e.path == "/metrics" else e for e in endpoints]
    app = Flask("assign", static_folder=None)
    mount_api(app, worker, endpoints)
    mount_docs(app, endpoints)
    for mount in (mount_admin, *more_pages):
        mount(app, worker)
    # A decision needs the GIL several times, and a busy thread would keep it for 5 ms each time.
    sys.setswitchinterval(0.0005)
    gc.freeze()  # Collections need not walk the libraries again, which would stall decisions.
    return Gateway(worker, endpoints, app)
