#!/usr/bin/env python3
"""Time lakediff's reader beside DuckDB's on the same text files and folders.

  reading.py LAKEDIFF TPCH [--megabytes N] [--files N] [--runs N]

TPCH is a database from `scenarios.py tpch`. Each input is a temporary file. Each query takes the greatest value
of every column, so both tools must parse every value, and their answers must agree. Each time is the best of --runs,
and includes finding the types. DuckDB is timed inside this process, lakediff as a whole process.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb

FORMATS = {"csv": "csv", "jsonl": "json", "json": "json, ARRAY true", "parquet": "parquet"}
READERS = {"csv": "read_csv", "jsonl": "read_json", "json": "read_json", "parquet": "read_parquet"}
SAMPLE_ROWS = 10_000
SMALL_FILE_ROWS = 100


def copy(select: str, path: Path) -> None:
    duckdb.sql(f"COPY ({select}) TO '{path}' (FORMAT {FORMATS[path.suffix[1:]]})")


def write_large(path: Path, select: str, megabytes: int) -> None:
    copy(f"{select} LIMIT {SAMPLE_ROWS}", path)
    copy(f"{select} LIMIT {megabytes * 10**6 * SAMPLE_ROWS // path.stat().st_size}", path)


def write_small(folder: Path, select: str, files: int) -> None:
    folder.mkdir()
    rows = duckdb.sql(f"{select} LIMIT {files * SMALL_FILE_ROWS}").to_arrow_table()
    for index in range(files):
        duckdb.register("part", rows.slice(index * SMALL_FILE_ROWS, SMALL_FILE_ROWS))
        copy("FROM part", folder / f"part-{index:05}{folder.suffix}")


def best_of(runs: int, job: Callable[[], Any]) -> tuple[float, Any]:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    return min(times), answer


def compare(lakediff: str, path: Path, runs: int) -> None:
    source = f"{READERS[path.suffix[1:]]}('{path / '*' if path.is_dir() else path}')"
    calls = ", ".join(f"max({column})" for column in duckdb.sql(f"FROM {source}").columns)
    command = [lakediff, "sql", "--format", "json", "-c", f"SELECT count(*), {calls} FROM '{path}'"]
    theirs, expected = best_of(runs, lambda: duckdb.connect().sql(f"SELECT count(*), {calls} FROM {source}").fetchall()[0])
    ours, output = best_of(runs, lambda: subprocess.run(command, capture_output=True, check=True).stdout)
    for found, wanted in zip(json.loads(output)[0].values(), expected, strict=True):
        if found != (str(wanted).replace(" ", "T", hasattr(wanted, "hour")) if isinstance(found, str) else float(wanted)):
            raise SystemExit(f"{path.name}: lakediff gives {found!r}, and DuckDB {wanted!r}")
    print(f"{path.name:20} DuckDB {theirs:5.2f} s   lakediff {ours:5.2f} s   ratio {theirs / ours:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lakediff")
    parser.add_argument("tpch", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    lineitem = f"SELECT l.* FROM '{arguments.tpch / 'lineitem.parquet'}' l, range(100)"
    measurements = """SELECT random() AS x, random() * 1e6 AS y, md5(range::TEXT) AS digest,
                      TIMESTAMP '2020-01-01' + to_seconds(range) AS moment FROM range(1000000000)"""
    for name in ["lineitem.csv", "lineitem.jsonl", "lineitem.json", "floats.csv", "small.csv", "small.jsonl", "small.parquet"]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / name
            if path.stem == "small":
                write_small(path, lineitem, arguments.files)
            else:
                write_large(path, measurements if path.stem == "floats" else lineitem, arguments.megabytes)
            compare(arguments.lakediff, path, arguments.runs)


if __name__ == "__main__":
    main()
