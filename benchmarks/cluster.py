"""Whole commands on a Dask cluster of two workers against one, all on this machine."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.file_jobs import ASSIGN, seconds_of, store_with_experiment, write_users
from tests.support.dask_cluster import DaskCluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=8, help="of 10 million rows each")
    parser.add_argument("--job", choices=["sample", "bulk"], action="append")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, DaskCluster(name) as cluster:
        folder = Path(name)
        env = store_with_experiment(folder)
        paths = [write_users(folder / "users.parquet", 10_000_000)] * arguments.files
        warm_up = write_users(folder / "small.parquet", 2_000_000)
        commands = {
            "sample": ["sample", "-k", 1_000, "--id", "user_id", "--weight", "visits"],
            "bulk": ["bulk", "checkout", "--id", "user_id", "--output", folder / "out.csv"],
        }
        seconds: dict[str, list[float]] = {job: [] for job in arguments.job or commands}
        for _ in range(2):
            cluster.add_workers(1)
            for job, times in seconds.items():
                command = (ASSIGN, *commands[job], "--scheduler", cluster.address)
                seconds_of(*command, warm_up, env=env)
                times.append(seconds_of(*command, *paths, env=env))
        for job, (one, two) in seconds.items():
            print(
                f"{job}, {10 * arguments.files} million rows: {one:.1f} s on one worker, "
                f"{two:.1f} s on two, ratio {one / two:.2f} (target: at least 1.60)"
            )


if __name__ == "__main__":
    main()
