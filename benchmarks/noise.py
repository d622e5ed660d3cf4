#!/usr/bin/env python3
"""Score `lakediff diff` as more and more of the changed columns' values are damaged.

  noise.py LAKEDIFF DATABASE... [--model near|far] [--seeds 0-11] [--percents 0,10,20,30,40,50]

The cases are those of `scenarios.py random`, with 5% of the rows deleted and 5% inserted. In each renamed, moved,
copied or recoded column, the given share of the values is damaged by one of two noise models:

  near  The errors that the matcher counts as near misses: a text gets one typo, a number is off by up to 10%, and a
        date by up to 30 days.
  far   Errors outside those tolerances, in three equally likely kinds. A text is truncated to half its length, gets
        a suffix, or is replaced by `unknown`. A number is multiplied by 1.2 to 3, multiplied by 100, or replaced by 0.
        A date is off by 60 to 753 days, off by ten years, or replaced by 1970-01-01.

Both models negate a Boolean.
"""

import argparse
import json
import random
import tempfile
from contextlib import nullcontext
from pathlib import Path

import scenarios
import score

# Splits and merges do not pass their values through `worn`.
CHANGES = [change for change in scenarios.ANY_REGIME + scenarios.NEED_SHARED_ROWS
           if change not in (scenarios.Case.split, scenarios.Case.merge)]


def add_near_noise(column: scenarios.Column, sql: str, draw: str) -> str:
    """Returns the SQL expression `sql` with an error. `draw` is an SQL expression that is uniform in 0..99."""
    if column.is_text:
        index = f"({draw} % greatest(length({sql}), 1))"
        return f"{sql}[:{index}] || chr(97 + {draw} % 26) || {sql}[{index} + 2:]"
    if column.type.startswith(("DATE", "TIMESTAMP")):
        return f"{sql} + to_days(1 + {draw} % 30)"
    if column.is_integer:
        return f"{sql} + ({draw} % 2 * 2 - 1) * greatest(1, {sql}::BIGINT * {draw} // 1000)"
    return f"{sql} * (1 + ({draw} - 49.5) / 500)"


def add_far_noise(column: scenarios.Column, sql: str, draw: str) -> str:
    """As `add_near_noise`, with errors that the matcher has no tolerance for."""
    if column.is_text:
        errors = [f"{sql}[:length({sql}) // 2]", f"{sql} || ' (old ' || {draw} || ')'", "'unknown'"]
    elif column.type.startswith(("DATE", "TIMESTAMP")):
        errors = [f"{sql} + to_days(60 + 7 * {draw})", f"{sql} - to_years(10)", "TIMESTAMP '1970-01-01'"]
    else:
        errors = [f"{sql}::DOUBLE * (1.2 + {draw} / 55)", f"{sql}::DOUBLE * 100", "0"]
    return f"CASE {draw} % 3 {' '.join(f'WHEN {index} THEN {error}' for index, error in enumerate(errors))} END"


NOISE_MODELS = {"near": add_near_noise, "far": add_far_noise}


class NoisyCase(scenarios.Case):
    model: str
    percent: int

    def worn(self, table: str, column: scenarios.Column, sql: str) -> str:
        name = column.name.replace("'", "")
        draw = f"{self.chance(table, 'size ' + name)}::INT"
        damaged = f"NOT {sql}" if column.type == "BOOLEAN" else NOISE_MODELS[self.model](column, sql, draw)
        is_hit = f"{self.chance(table, 'wear ' + name)} < {self.percent}"
        return f"(CASE WHEN {is_hit} THEN coalesce(TRY_CAST({damaged} AS {column.type}), {sql}) ELSE {sql} END)"


def outcome(lakediff: str, case: NoisyCase, keep: Path | None) -> tuple[set[tuple], set[tuple]]:
    """What was reported, and what happened."""
    for change in case.random.sample(CHANGES, 6):
        change(case)
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as name:
        folder = Path(name) / f"{case.base.name}-{case.seed}-{case.model}-{case.percent}"
        case.write(folder, "")
        truth = json.loads((folder / "truth.json").read_text())
        got, expected = score.run(lakediff, folder, []), truth["operations"]
        return score.traced(score.comparable(got, truth)), score.traced(score.comparable(expected, truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lakediff")
    parser.add_argument("databases", nargs="+", type=Path)
    parser.add_argument("--model", choices=NOISE_MODELS, default="near")
    parser.add_argument("--seeds", default="0-11")
    parser.add_argument("--percents", default="0,10,20,30,40,50")
    parser.add_argument("--keep", type=Path, help="leave the cases in this folder")
    parser.add_argument("--verbose", action="store_true", help="name each miss and each false alarm")
    arguments = parser.parse_args()
    first, last = map(int, arguments.seeds.split("-"))
    databases = [(database, database.traceable()) for database in map(scenarios.Database, arguments.databases)]

    for percent in map(int, arguments.percents.split(",")):
        scores, right, wanted, wrong = [], 0, 0, 0
        for database, free in databases:
            for seed in range(first, last + 1):
                case = NoisyCase(database, free, seed, "drift", "parquet", shuffle=random.Random(seed).random() < 0.5)
                case.model, case.percent = arguments.model, percent
                got, expected = outcome(arguments.lakediff, case, arguments.keep)
                scores.append(score.f1(got, expected))
                right, wanted, wrong = right + len(got & expected), wanted + len(expected), wrong + len(got - expected)
                for operation in sorted(got ^ expected, key=str) if arguments.verbose else []:
                    print(f"  {database.name}-{seed}: {'wrong ' if operation in got else 'missed'} {operation}")
        print(f"{percent:2}%  F1 {sum(scores) / len(scores):.3f} ({right} of {wanted} found, {wrong} wrong)", flush=True)


if __name__ == "__main__":
    main()
