"""Times `replay_windows` beside Polars on the same Parquet file, and inference on the probes.

    windows.py LAKEDIFF [TUPLES]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl


def best(work: Callable[[], object]) -> tuple[float, object]:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def run(*arguments: str | Path) -> str:
    return subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True, check=True).stdout


def with_polars(path: Path, size: int, slide: int) -> tuple[object, ...]:
    windows = pl.scan_parquet(path).group_by_dynamic("time", every=f"{slide}i", period=f"{size}i")
    reports = windows.agg(min_id=pl.min("id"), max_id=pl.max("id"), count=pl.len().cast(pl.Int64), sum=pl.sum("value"))
    return reports.select(pl.sum("min_id", "max_id", "count", "sum")).collect().row(0)


def with_lakediff(path: Path, size: int, slide: int) -> tuple[object, ...]:
    reports = f"replay_windows('{path}', {size}, {slide}, start => 'truncated')"
    query = f"SELECT sum(min_id), sum(max_id), sum(count), sum(sum) FROM {reports}"
    return tuple(json.loads(run("sql", "--format", "json", "-c", query))[0].values())


def main() -> None:
    tuples, rng = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000_000, np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        times, values = rng.integers(0, 3, tuples).cumsum(), rng.integers(0, 1000, tuples)
        pl.DataFrame({"id": np.arange(tuples), "time": times, "value": values}).write_parquet(folder / "in.parquet")
        print("size slide   Polars lakediff")
        for lengths in [(1000, 1000), (60, 60), (60, 10), (5, 2), (1000, 10)]:
            (theirs, wanted), (ours, got) = (best(partial(way, folder / "in.parquet", *lengths)) for way in (with_polars, with_lakediff))
            assert got == wanted, (got, wanted)
            print(f"{lengths[0]:4} {lengths[1]:5} {theirs:6.2f} s {ours:6.2f} s {theirs / ours:5.1f}x")

        lengths_given = ["--size", "5", "--slide", "2", "--period", "3"]
        print(run("windows", "probes", folder / "probes", *lengths_given), end="")
        (folder / "out.csv").write_text(run("windows", "replay", folder / "probes", *lengths_given, "--engine", "coral8", "--format", "csv"))
        for what, options in [("known", lengths_given), ("unknown", ["--period", "3"])]:
            seconds, _ = best(partial(run, "windows", "infer", folder / "probes", folder / "out.csv", *options))
            print(f"inference with {what} size and slide: {seconds:.2f} s")


if __name__ == "__main__":
    main()
