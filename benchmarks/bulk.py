"""`assign bulk` on Parquet against a bare loop over mmh3, and at ten times the size."""

import argparse
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
from mmh3 import mmh3_x64_128_utupledigest

from benchmarks.file_jobs import ASSIGN, measure, store_with_experiment, write_users


def bare_loop_seconds(path: Path) -> float:
    """Only the hashing is timed: the ids are Python strings before the clock starts."""
    murmur, prefix, seconds = mmh3_x64_128_utupledigest, b"0123456789abcdef" * 2 + b":", 0.0
    for batch in pq.ParquetFile(path).iter_batches(columns=["user_id"]):
        ids = batch.column(0).to_pylist()
        began = time.perf_counter()
        for user_id in ids:
            murmur(prefix + user_id.encode())
        seconds += time.perf_counter() - began
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env, path = store_with_experiment(folder), write_users(folder / "users.parquet", rows)
        bulk = (ASSIGN, "bulk", "checkout", "--id", "user_id", "--output")
        bare = bare_loop_seconds(path)
        print(f"{rows:,} rows; the bare loop takes {bare:.2f} s (targets: at most 3.00, 500 MB)")
        costs = {
            "to CSV": measure(*bulk, folder / "out.csv", path, env=env),
            "to Parquet": measure(*bulk, folder / "out.parquet", path, env=env),
            "to CSV, one process": measure(*bulk, folder / "out.csv", path, "--jobs", 1, env=env),
        }
        for label, cost in costs.items():
            print(
                f"  {label}: {cost.seconds:.2f} s, ratio {cost.seconds / bare:.2f}, "
                f"{cost.megabytes:.0f} MB"
            )
        usual = costs["to Parquet"]
        large = measure(*bulk, folder / "out.parquet", *[path] * 10, env=env)
        print(
            f"ten such files, to Parquet: {large.seconds / usual.seconds:.1f} times the time "
            f"(target: at most 11), {large.megabytes / usual.megabytes:.2f} times the memory"
        )


if __name__ == "__main__":
    main()
