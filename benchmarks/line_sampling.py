"""`assign sample` on lines against `shuf -n`, whole commands, and memory as the file grows."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.file_jobs import ASSIGN, measure

SIZE = 1_000
RUNS = 5
LINES = {
    "log lines": "2026-03-01T09:30:00Z user-{} GET /checkout 200\n",
    "short lines": "event number {} ok\n",
    "bare numbers": "{}\n",
}


def write_lines(path: Path, pattern: str, count: int) -> Path:
    with path.open("w") as file:
        file.writelines(map(pattern.format, range(count)))
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lines.log")
        for name, pattern in LINES.items():
            sample = (ASSIGN, "sample", path, "-k", SIZE)
            write_lines(path, pattern, 1_000_000)
            small = max(measure(*sample).megabytes for _ in range(RUNS))
            write_lines(path, pattern, 10_000_000)
            runs = [(measure(*sample), measure("shuf", "-n", SIZE, path)) for _ in range(RUNS)]
            ours, theirs = (statistics.median(run[n].seconds for run in runs) for n in (0, 1))
            large = max(run[0].megabytes for run in runs)
            print(
                f"10 million {name} ({path.stat().st_size / 1e6:.0f} MB): {ours:.2f} s against "
                f"{theirs:.2f} s, ratio {ours / theirs:.2f} (target: at most 0.50)\n"
                f"  memory at 1 and 10 million: {small:.0f} and {large:.0f} MB (target: flat)"
            )


if __name__ == "__main__":
    main()
