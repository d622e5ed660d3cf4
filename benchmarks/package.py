#!/usr/bin/env python3
"""Time the installed Python package beside the command, and its aggregates inside the `datafusion` package."""

import argparse
import subprocess
from pathlib import Path

import datafusion
import lakediff
from peers import best_of, measure_jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lakediff", help="the command")
    parser.add_argument("path", type=Path, help="the folder of `peers.py measures`")
    parser.add_argument("cases", nargs="*", type=Path, metavar="CASE", help="folders with old/ and new/")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    ctx = datafusion.SessionContext().enable_url_table()
    lakediff.register(ctx)

    def report(name: str, command: list[object], **others: object) -> None:
        def run() -> None:
            subprocess.run([args.lakediff, *command], stdout=subprocess.DEVNULL, check=True)
        times = {who: best_of(args.runs, work)[0] for who, work in {"command": run, **others}.items()}
        print(f"{name:30}", ", ".join(f"{who} {seconds:.3f} s" for who, seconds in times.items()), flush=True)

    for case in args.cases:
        lakes = case / "old", case / "new"
        report(f"diff {case.name}", ["diff", *lakes], python=lambda lakes=lakes: lakediff.diff(*lakes))
    for name, _, query, _ in measure_jobs(args):
        report(name, ["sql", "-c", query], python=lambda query=query: lakediff.sql(query),
               datafusion=lambda query=query: ctx.sql(query).collect())


if __name__ == "__main__":
    main()
