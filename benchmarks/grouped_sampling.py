"""`assign sample --group-by` as groups multiply, against a loop that keeps a list for each."""

import csv
import random
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.file_jobs import ASSIGN, measure

ROWS = 2_000_000
SIZE = 5


def write_rows(path, groups):
    generator = random.Random(1)
    with path.open("w") as file:
        file.write("id,group\n")
        file.writelines(f"event-{n},{generator.randrange(groups)}\n" for n in range(ROWS))


def seconds_of_plain_loop(path):
    began, seen, kept = time.perf_counter(), Counter(), defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.reader(file):
            seen[row[1]] = count = seen[row[1]] + 1
            if count <= SIZE:
                kept[row[1]].append(row)
            elif (slot := random.randrange(count)) < SIZE:
                kept[row[1]][slot] = row
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        for groups in (10, 1_000, 100_000):
            write_rows(path, groups)
            loop = seconds_of_plain_loop(path)
            for name, options in (("by position", ()), ("keyed", ("--id", "id"))):
                cost = measure(ASSIGN, "sample", path, "-k", SIZE, "--group-by", "group", *options)
                print(
                    f"{groups:7,} groups, {name:12}{cost.seconds:5.1f} s, "
                    f"{cost.seconds / loop:.2f}× the loop, {cost.megabytes:.0f} MB"
                )


if __name__ == "__main__":
    main()
