"""Running a whole command on generated files, for its time and its memory."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ASSIGN = str(Path(sys.executable).with_name("assign"))
ROW_GROUP = 1_000_000


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak of the resident memory of the command and its child processes together."""


def seconds_of(*command: object, env: dict[str, str] | None = None) -> float:
    """For runs that need every core: watching memory takes a few percent of one."""
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    subprocess.run(list(map(str, command)), env=env, stdout=quiet, stderr=quiet, check=True)
    return time.perf_counter() - began


def measure(*command: object, env: dict[str, str] | None = None) -> Cost:
    began = time.perf_counter()
    process = psutil.Popen(
        list(map(str, command)), env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    ended, totals = threading.Event(), [0]

    def watch() -> None:
        while not ended.wait(0.05):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                totals.append(sum(each.memory_info().rss for each in family))

    threading.Thread(target=watch, daemon=True).start()
    errors = process.communicate()[1]
    seconds = time.perf_counter() - began
    ended.set()
    if process.returncode:
        raise SystemExit(errors.decode())
    return Cost(seconds, max(totals) / 1e6)


def store_with_experiment(folder: Path) -> dict[str, str]:
    """The environment of a new store, in which `checkout` runs at 50/50."""
    store = {"ASSIGN_DATA_DIR": str(folder / "store"), "ASSIGN_DATABASE_URL": "", "ASSIGN_URL": ""}
    env = os.environ | store
    measure(ASSIGN, "token", "create", "first", "--role", "admin", env=env)
    groups = ["--group", "control=1", "--group", "treatment=1"]
    measure(ASSIGN, "experiment", "create", "checkout", "--status", "running", *groups, env=env)
    return env


def write_users(path: Path, rows: int) -> Path:
    """Generated users: a text id, a country and a number."""
    countries = pa.array(["US", "DE", "FR", "BR"])
    schema = pa.schema({"user_id": pa.string(), "country": pa.string(), "visits": pa.int64()})
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, ROW_GROUP):
            numbers = pa.array(range(start, min(start + ROW_GROUP, rows)))
            ids = pc.binary_join_element_wise("user", numbers.cast(pa.string()), "-")
            columns = [
                ids,
                countries.take(pc.bit_wise_and(numbers, 3)),
                pc.bit_wise_and(numbers, 63),
            ]
            writer.write_table(pa.table(columns, schema=schema))
    return path
