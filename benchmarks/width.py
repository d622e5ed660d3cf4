#!/usr/bin/env python3
"""Time a diff as a lake grows wider: many tables of 20 columns, and one table of many columns.

Each shape is timed at a tenth of its size too. A tenth of the tables or columns have a change.
"""

import argparse
import json
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

Columns = dict[str, np.ndarray]
Lakes = tuple[dict[str, Columns], dict[str, Columns]]
WRITERS = {"parquet": pyarrow.parquet.write_table, "csv": pyarrow.csv.write_csv}


def table(random: np.random.Generator, width: int, rows: int) -> Columns:
    kinds = [
        lambda: random.integers(0, 10**9, rows),
        lambda: random.normal(100, 30, rows).round(2),
        lambda: np.char.add("w", random.integers(0, 10**7, rows).astype(str)),
        lambda: random.integers(0, 50, rows),
    ]
    return {"id": np.arange(rows)} | {f"c{index}": kinds[index % 4]() for index in range(width - 1)}


def changed(columns: Columns, name: str, change: int, random: np.random.Generator) -> Columns:
    """In turn a rename, a drop and an add."""
    if change % 3 == 0:
        return {f"new_{key}" if key == name else key: values for key, values in columns.items()}
    if change % 3 == 1:
        return {key: values for key, values in columns.items() if key != name}
    return columns | {f"extra_{name}": random.integers(0, 10 ** (2 + change % 7), len(columns["id"]))}


def drifted(columns: Columns) -> Columns:
    return {name: values[10:] for name, values in columns.items()}


def many_tables(count: int, rows: int) -> Lakes:
    random = np.random.default_rng(count)
    old = {f"t{index}": table(random, 20, rows) for index in range(count)}
    new = {name: drifted(columns) for name, columns in old.items()}
    for change, name in enumerate(list(old)[::10]):
        new[name] = changed(new[name], f"c{change % 19}", change, random)
    return old, new


def renamed_tables(count: int, rows: int) -> Lakes:
    old, new = many_tables(count, rows)
    return old, {f"new_{name}" if index % 10 == 5 else name: new[name] for index, name in enumerate(new)}


def one_table(width: int, rows: int) -> Lakes:
    random = np.random.default_rng(width)
    old = table(random, width, rows)
    new = drifted(old)
    for change in range(width // 10):
        new = changed(new, f"c{10 * change + change % 7}", change, random)
    return {"wide": old}, {"wide": new}


def measure(args: argparse.Namespace, shape: Callable[[int, int], Lakes], size: int) -> float:
    case = args.path / f"{shape.__name__}-{size}-{args.rows}-{args.format}"
    if not case.exists():
        for side, lake in zip(("old", "new"), shape(size, args.rows), strict=True):
            (case / side).mkdir(parents=True)
            for name, columns in lake.items():
                WRITERS[args.format](pa.table(columns), case / side / f"{name}.{args.format}")
    command = [args.lakediff, "diff", case / "old", case / "new", "--format", "json"]
    times = []
    for _ in range(args.runs):
        start = time.perf_counter()
        report = subprocess.run(command, capture_output=True, check=True).stdout
        times.append(time.perf_counter() - start)
    found = Counter(operation["op"] for operation in json.loads(report))
    print(f"{shape.__name__:15} {size:6} {min(times):7.2f} s  {dict(sorted(found.items()))}", flush=True)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lakediff")
    parser.add_argument("path", type=Path, help="where the lakes are written")
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--columns", type=int, default=5000)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--format", choices=WRITERS, default="parquet")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    for shape, size in [(many_tables, args.tables), (renamed_tables, args.tables), (one_table, args.columns)]:
        small, large = (measure(args, shape, part) for part in (size // 10, size))
        print(f"ten times the size takes {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
