"""Parquet as other programs write it, in every type that they have."""

import datetime as dt
import subprocess
import uuid
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

MOMENT = dt.datetime(2024, 2, 29, 23, 30, 1, 250000)
ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def with_duckdb(expression):
    query = f"SELECT 1 AS id, {expression} AS v UNION ALL SELECT 2, NULL"
    return lambda path: duckdb.sql(query).write_parquet(str(path))


def with_arrow(value, data_type=None, **options):
    table = pa.table({"id": [1, 2], "v": pa.array([value, None], data_type)})
    return lambda path: pq.write_table(table, path, **options)


def with_pandas(value, dtype):
    return pd.DataFrame({"id": [1, 2], "v": pd.Series([value, None], dtype=dtype)}).to_parquet


def with_polars(value, dtype):
    return pl.DataFrame({"id": [1, 2], "v": pl.Series([value, None], dtype=dtype)}).write_parquet


CASES = {
    "duckdb tinyint": (with_duckdb("(-128)::TINYINT"), -128),
    "duckdb ubigint": (with_duckdb("18446744073709551615::UBIGINT"), 2**64 - 1),
    "duckdb small decimal": (with_duckdb("1.5::DECIMAL(4, 1)"), 1.5),
    "duckdb wide decimal": (with_duckdb("1.5::DECIMAL(38, 10)"), 1.5),
    "duckdb time": (with_duckdb("TIME '10:11:12.5'"), "10:11:12.500"),
    "duckdb zoned time": (with_duckdb("TIMETZ '10:11:12+00'"), "10:11:12"),
    "duckdb seconds": (with_duckdb("TIMESTAMP_S '2024-02-29 23:30:01'"), "2024-02-29T23:30:01"),
    "duckdb instant": (with_duckdb("TIMESTAMPTZ '2024-03-01 00:30:00+01'"), "2024-02-29T23:30:00Z"),
    "duckdb interval": (with_duckdb("INTERVAL '14 months 3 days 4 seconds'"), "14 mons 3 days 4.000000000 secs"),
    "duckdb uuid": (with_duckdb(f"UUID '{ID}'"), ID),
    "duckdb enum": (with_duckdb("'b'::ENUM('a', 'b')"), "b"),
    "duckdb json": (with_duckdb("'[1]'::JSON"), "[1]"),
    "duckdb blob": (with_duckdb(r"'\xFF\x00'::BLOB"), "ff00"),
    "duckdb array": (with_duckdb("[1, 2]::INT[2]"), [1, 2]),
    "duckdb map": (with_duckdb("MAP {'a': [{'b': 1}]}"), {"a": [{"b": 1}]}),
    "duckdb map of numbers": (with_duckdb("MAP {1: 'a'}"), {"1": "a"}),
    "spark timestamp": (with_arrow(dt.datetime(9999, 12, 31), flavor="spark", store_schema=False), "9999-12-31T00:00:00"),
    "spark list of timestamps": (with_arrow([MOMENT], flavor="spark", store_schema=False), ["2024-02-29T23:30:01.250"]),
    "legacy list": (with_arrow([[1], []], use_compliant_nested_type=False, version="1.0"), [[1], []]),
    "decimal as integer": (with_arrow(Decimal("1.25"), store_decimal_as_integer=True), 1.25),
    "arrow int96": (with_arrow(MOMENT, pa.timestamp("ns"), flavor="spark"), "2024-02-29T23:30:01.250"),
    "arrow decimal256": (with_arrow(Decimal("1.25"), pa.decimal256(60, 2)), 1.25),
    "arrow half": (with_arrow(1.5, pa.float16()), 1.5),
    "arrow date64": (with_arrow(MOMENT.date(), pa.date64()), "2024-02-29"),
    "arrow seconds": (with_arrow(dt.time(10, 11), pa.time32("s")), "10:11:00"),
    "arrow uuid": (with_arrow(uuid.UUID(ID).bytes, pa.uuid()), ID),
    "arrow null": (with_arrow(None), None),
    "pandas category": (with_pandas("a", "category"), "a"),
    "pandas category of numbers": (with_pandas(7, "category"), 7),
    "pandas nullable": (with_pandas(7, "UInt16"), 7),
    "pandas zone": (with_pandas(MOMENT, "datetime64[ns, Asia/Tokyo]"), "2024-02-29T23:30:01.250+09:00"),
    "pandas duration": (with_pandas(dt.timedelta(seconds=90), "timedelta64[ns]"), "PT90S"),
    "pandas interval": (with_pandas(pd.Interval(0.5, 1.5), "interval"), {"left": 0.5, "right": 1.5}),
    "polars enum": (with_polars("b", pl.Enum(["a", "b"])), "b"),
    "polars list of categories": (with_polars(["b"], pl.List(pl.Categorical)), ["b"]),
    "polars array": (with_polars([1, 2], pl.Array(pl.Int8, 2)), [1, 2]),
    "polars time": (with_polars(dt.time(10, 11), pl.Time), "10:11:00"),
    "polars duration": (with_polars(dt.timedelta(seconds=90), pl.Duration("ms")), "PT90S"),
    "polars struct": (with_polars({"a": ["x"]}, pl.Struct({"a": pl.List(pl.String)})), {"a": ["x"]}),
}


@pytest.mark.parametrize("case", CASES)
def test_each_type_is_read_and_compared(case, sql, tmp_path):
    write, expected = CASES[case]
    write(tmp_path / "t.parquet")
    assert sql("SELECT v FROM 't.parquet' ORDER BY id") == [{"v": expected}, {"v": None}]
    assert sql("SELECT * FROM schema_diff('t.parquet', 't.parquet')") == []


def test_nested_fields_of_parts_are_matched_by_name(sql, tmp_path):
    (tmp_path / "t").mkdir()
    with_duckdb("{'items': [{'a': 1, 'b': 'x'}], 'm': MAP {'k': 1}}")(tmp_path / "t/part-0.parquet")
    item = pa.struct({"c": pa.bool_(), "a": pa.int64()})
    data_type = pa.struct({"m": pa.map_(pa.string(), pa.float64()), "items": pa.large_list(item)})
    with_arrow({"m": {"k": 0.5}, "items": [{"c": True, "a": 2**40}]}, data_type)(tmp_path / "t/part-1.parquet")
    assert [row["v"] for row in sql("SELECT v FROM read_table('t') WHERE id = 1 ORDER BY v.m['k'] DESC")] == [
        {"items": [{"a": 1, "b": "x", "c": None}], "m": {"k": 1}},
        {"items": [{"a": 2**40, "b": None, "c": True}], "m": {"k": 0.5}},
    ]


def test_another_format_dialect_or_partitioning_is_no_change(binary, tmp_path):
    table = f"""
        SELECT range AS id, 'r' || range % 3 AS region, range / 8 AS ratio, (range * 1.01)::DECIMAL(9, 2) AS price,
               DATE '2024-01-01' + range::INT AS day, TIMESTAMP '{MOMENT}' + to_hours(range) AS at,
               range % 2 = 0 AS flag, md5(range::TEXT)::UUID AS key, lpad(range::TEXT, 5, '0') AS zip,
               if(range % 7 = 0, NULL, 'say "' || range || '",' || chr(10)) AS note
        FROM range(200)"""
    targets = {
        "t.parquet": "FORMAT parquet",
        "t.csv.gz": "FORMAT csv",
        "t.tsv": r"FORMAT csv, SEP '\t', NULLSTR '\N'",
        "t.jsonl.zst": "FORMAT json",
        "t.json": "FORMAT json, ARRAY true",
        "t": "FORMAT parquet, PARTITION_BY (region, flag)",
    }
    for index, (name, options) in enumerate(targets.items()):
        (tmp_path / str(index)).mkdir()
        duckdb.sql(f"COPY ({table}) TO '{tmp_path / str(index) / name}' ({options})")
        done = subprocess.run(
            [binary, "diff", "--format", "json", "0", str(index)], cwd=tmp_path, capture_output=True, check=True
        )
        assert (done.stdout.strip(), done.stderr) == (b"[]", b""), name
