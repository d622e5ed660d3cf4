#!/usr/bin/env python3
"""Time row_diff on other shapes than peers.py has, beside DuckDB's full join.

"count" needs only the number of changes. "rows" fetches the changed rows too.
"""

import argparse
import sys
from pathlib import Path

from peers import best_of, duck, lakediff, write


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lakediff")
    parser.add_argument("path", type=Path, help="where the tables are written")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    narrow = {"y": "md5(i::VARCHAR)[:20]", "z": "i / 7"}
    wide = {f"c{n}": f"(hash(i, {n}) % 100000)::INT" for n in range(198)}
    shapes = [
        ("0% changed", args.rows, "i", 0, narrow),
        ("2% changed", args.rows, "i", 2, narrow),
        ("100% changed", args.rows, "i", 100, narrow),
        ("text keys", args.rows, "md5('k' || i)", 2, narrow),
        ("200 columns", args.rows // 20, "i", 2, wide),
    ]
    for name, rows, key, percent, others in shapes:
        def version(share: int, order: int, rows: int = rows, key: str = key, others: dict[str, str] = others) -> Path:
            columns = ", ".join(f"{value} AS {column}" for column, value in others.items())
            return write(args.path / f"{rows}-{len(key)}-{share}-{order}.parquet",
                         f"SELECT {key} AS id, i % 1000 + (hash(i) % 100 < {share})::INT AS x, {columns} "
                         f"FROM range({rows}) r(i) ORDER BY hash(i, {order})")

        old, new = version(0, 1), version(percent, 2)
        differs = " OR ".join(f"o.{column} IS DISTINCT FROM n.{column}" for column in ["x", *others])
        joined = f"FROM '{old}' o FULL JOIN '{new}' n USING (id) WHERE {differs}"
        call = f"FROM row_diff('{old}', '{new}', 'id')"
        jobs = {
            "duckdb": duck(f"SELECT count(*) {joined}"),
            "count": lakediff(args.lakediff, f"SELECT count(*) {call}"),
            "rows": lakediff(args.lakediff, f"SELECT count(new.x - old.x) {call}"),
        }
        results = {job: best_of(args.runs, work) for job, work in jobs.items()}
        print(f"{name:14}", ", ".join(f"{job} {seconds:.2f} s" for job, (seconds, _) in results.items()), flush=True)
        if len({answer for _, answer in results.values()}) > 1:
            sys.exit(f"the answers differ: {results}")


if __name__ == "__main__":
    main()
