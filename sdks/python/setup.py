"""Copies the SDK's part of `assign` into src/, as an sdist can hold nothing from outside."""

import shutil
from pathlib import Path

from setuptools import setup

SOURCE, COPY = Path("../../assign"), Path("src/assign")

if not Path("PKG-INFO").exists():  # An sdist has its copy already.
    for stale in ("src", "build"):
        shutil.rmtree(stale, ignore_errors=True)
    for package in ("engine", "sdk"):
        shutil.copytree(SOURCE / package, COPY / package)
    for name in ("__init__.py", "errors.py", "py.typed"):
        shutil.copy(SOURCE / name, COPY)

setup()
