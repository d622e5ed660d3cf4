"""Times commits and checkouts of a TPC-H lake beside a plain Parquet rewrite, and weighs the store.

    versions.py LAKEDIFF LAKE [--versions 100]
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

# A child inherits the peak memory of its parent, so DuckDB works in a process of its own.
DUCKDB = ProcessPoolExecutor(1)


def fetch(query: str) -> list[tuple[str, ...]]:
    return duckdb.execute(query).fetchall()


def sql(query: str) -> list[tuple[str, ...]]:
    return DUCKDB.submit(fetch, query).result()


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def best(work: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Bench:
    def __init__(self, binary: str, source: Path, root: Path) -> None:
        self.binary, self.lake, self.out = binary, root / "lake", root / "out"
        shutil.copytree(source, self.lake)
        self.tables, self.bytes, self.peak = sorted(self.lake.glob("*.parquet")), size(self.lake), 0

    def run(self, *arguments: str | Path) -> None:
        process = subprocess.Popen([self.binary, *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, arguments
        self.peak = usage.ru_maxrss

    def fresh(self) -> Path:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        return self.out

    def rewrite(self) -> None:
        out = self.fresh()
        for table in self.tables:
            sql(f"COPY (FROM '{table}') TO '{out / table.name}'")

    def change(self, table: Path, select: str) -> None:
        draft = table.with_name(".draft.parquet")
        rows = f"read_parquet('{table}', file_row_number = true)"
        sql(f"COPY (SELECT * EXCLUDE (file_row_number) FROM (FROM {rows} {select})) TO '{draft}'")
        draft.replace(table)

    def change_cells(self, table: Path, column: int, picks: str) -> None:
        name, kind, *_ = (columns := sql(f"DESCRIBE '{table}'"))[column % len(columns)]
        changed = f"{name} || '!'" if kind == "VARCHAR" else f"({name} + 1)::{kind}"
        self.change(table, f"SELECT * REPLACE (if({picks}, {changed}, {name}) AS {name})")

    def commit(self) -> tuple[float, float]:
        """The seconds, and the growth of the store as a share of the lake."""
        before = size(self.lake / ".lakediff")
        seconds = best(lambda: self.run("commit", self.lake, "-m", "benchmark"), runs=1)
        return seconds, (size(self.lake / ".lakediff") - before) / self.bytes

    def checkout(self) -> float:
        return best(lambda: self.run("checkout", f"{self.lake}@latest", self.fresh()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lakediff")
    parser.add_argument("lake", type=Path)
    parser.add_argument("--versions", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        bench = Bench(arguments.lakediff, arguments.lake, Path(root))
        rewrite = best(bench.rewrite)
        print(f"DuckDB rewrites {bench.bytes / 1e6:.0f} MB in {rewrite:.2f} s")

        def show(what: str, seconds: float, growth: float | None = None) -> None:
            weight = "" if growth is None else f"{100 * growth:7.2f}% of the lake"
            print(f"{what:32} {seconds:6.3f} s {seconds / rewrite:5.2f}x {bench.peak >> 10:4} MB {weight}", flush=True)

        show("first commit", *bench.commit())
        show("unchanged", *bench.commit())
        show("checkout", bench.checkout())
        lineitem, growths = bench.lake / "lineitem.parquet", []
        for what, column, picks in [("a cell in 1% of the rows", -1, "hash(file_row_number) % 100 = 0"),
                                    ("a cell in every row", -1, "true")]:
            for table in bench.tables:
                bench.change_cells(table, column, picks)
            show(what, *bench.commit())
        for what, select in [("a column renamed", "SELECT * RENAME (l_comment AS remark)"),
                             ("a column added", "SELECT *, l_orderkey % 7 AS weekday"),
                             ("1% of the rows deleted", "SELECT * WHERE hash(file_row_number) % 100 > 0"),
                             ("the rows shuffled", "SELECT * ORDER BY hash(file_row_number)")]:
            bench.change(lineitem, select)
            show(f"lineitem: {what}", *bench.commit())
        # Each version changes another column, which gives every column the most patches.
        for version in range(arguments.versions):
            bench.change_cells(lineitem, version, f"hash(file_row_number, {version}) % 100 = 0")
            growths.append(bench.commit()[1])
        if growths:
            print(f"{len(growths)} more versions add {100 * sum(growths) / len(growths):.2f}% each, at most {100 * max(growths):.2f}%")
            show("checkout of the last", bench.checkout())
            rewrite = best(bench.rewrite)
            print(f"DuckDB rewrites that in {rewrite:.2f} s")


if __name__ == "__main__":
    main()
