"""Time and peak memory of the `deepfm` command on CSV files of growing size. For Linux and macOS."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

SIZES = [100_000, 50_000, 10_000, 5000, 1000, 1000, 500, 200, 100, 50, 24, 12, 7, 4, 2]
NUMBERS, PIECE = 5, 1_000_000


def write(path: Path, rows: int) -> None:
    """Twenty fields: fifteen categories and five numbers."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv
    from workloads import categories

    with path.open("wb") as file:
        for seed, start in enumerate(range(0, rows, PIECE)):
            table = categories(min(PIECE, rows - start), SIZES, seed)
            amounts = np.random.default_rng(seed).lognormal(3, 1, (NUMBERS, len(table))).round(2)
            table = table.assign(**{f"x{i}": x for i, x in enumerate(amounts)})
            options = csv.WriteOptions(include_header=not start, quoting_style="none")
            csv.write_csv(pa.Table.from_pandas(table), file, options)


def run(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "deepfm_core", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as notes:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=notes).pid, 0)
        if status:
            notes.seek(0)
            raise SystemExit(notes.read())
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000, 10_000_000])
    args = parser.parse_args()
    print(f"--help: {median(run('--help')[0] for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        data, first = Path(folder, "table.csv"), Path(folder, f"{args.rows[0]}.deepfm")
        for rows in args.rows:
            with ProcessPoolExecutor(1) as pool:  # A child's peak would include what this process holds.
                pool.submit(write, data, rows).result()
            trained = run("train", data, "--label", "y", "--epochs", 1, "-o", Path(folder, f"{rows}.deepfm"))
            scored = run("score", first, data)  # One model for every size, so that only the file grows.
            print(
                f"{rows:,} rows, {data.stat().st_size / 1e6:,.0f} MB: train {trained[0]:.1f} s, {trained[1]:,.0f} MB;"
                f" score {scored[0]:.1f} s, {scored[1]:,.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
