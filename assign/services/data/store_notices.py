"""Noticing that the store is not the one that was being served, even across a restart."""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import structlog

from assign.services.fields import Model, Time
from assign.store.config import history, records
from assign.store.data import sqlite_files
from assign.store.database import Connection

NOTICE_LIFE = timedelta(hours=24)

log = structlog.get_logger()


class StoreNotice(Model):
    kind: Literal["other_store", "restored", "moved"]
    message: str
    time: Time

    @property
    def has_lapsed(self) -> bool:
        """A moved store stays unusable. After the others, work goes on."""
        return self.kind != "moved" and datetime.now(UTC) - self.time > NOTICE_LIFE


class Served(Model):
    """What was last served from a data folder."""

    format: Literal[1] = 1
    store_id: str
    config_version: int
    notice: StoreNotice | None


def replacement(connection: Connection, store_id: str, version: int) -> StoreNotice | None:
    """Logs and returns a notice, unless this store once had that config."""
    state = records.state(connection)
    if state.store_id == store_id and history.has_version(connection, version):
        return None
    if state.store_id == store_id:
        cause = f"The store was restored from a backup that lacks config version {version}"
    else:
        cause = f"The database holds store {state.store_id}, where store {store_id} was served"
    notice = StoreNotice(
        kind="restored" if state.store_id == store_id else "other_store",
        message=f"{cause}, so users may change groups.",
        time=datetime.now(UTC),
    )
    log.error(
        "store_replaced",
        kind=notice.kind,
        message=notice.message,
        was=(store_id, version),
        now=(state.store_id, state.config_version),
    )
    return notice


def moved_notice() -> StoreNotice:
    """Also logs it."""
    message = f"Writes fail and the config is no longer updated: {sqlite_files.MOVED}."
    log.error("store_moved", message=message)
    return StoreNotice(kind="moved", message=message, time=datetime.now(UTC))


class ServedFile:
    """A fault in this file is logged, and never stops a server."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir.resolve() / "served.json"

    def read(self) -> Served | None:
        try:
            return Served.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            log.warning("served_file_unreadable", file=str(self._path), error=str(error))
            return None

    def write(self, served: Served) -> None:
        """Workers need no lock: each writes a version that the store has, and writes it whole."""
        draft = self._path.with_suffix(f".{os.getpid()}.partial")
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_text(served.model_dump_json())
            draft.replace(self._path)
        except OSError as error:
            log.warning("served_file_not_written", file=str(self._path), error=str(error))
            with suppress(OSError):
                draft.unlink()
