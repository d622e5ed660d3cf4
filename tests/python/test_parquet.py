"""Parquet files that Arrow's Rust reader alone would misread, and tables whose parts differ."""

import datetime as dt
import json
import math
import random
import subprocess

import duckdb
import lakediff
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import BINARY

FAR_FUTURE = dt.datetime(9999, 12, 31)
NANOSECONDS = 1_700_000_000_123_456_789
NANOSECONDS_TEXT = "2023-11-14T22:13:20.123456789"
VARIANT_ROWS = """SELECT i AS id, CASE i % 4
    WHEN 0 THEN {{'n': i, 'tags': ['a', 'b' || i]}}::VARIANT WHEN 1 THEN {{'n': i, 'at': {{'x': 1.5}}}}::VARIANT
    WHEN 2 THEN ('text ' || i)::VARIANT END AS v FROM range({}) t(i)"""


def run_command(directory, *arguments):
    return subprocess.run([BINARY, *arguments], cwd=directory, capture_output=True, text=True, check=False)


def run_json_command(directory, *arguments):
    process = run_command(directory, *arguments, "--format", "json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def count_changes(directory, old, new):
    """Returns the numbers of inserted, updated and deleted rows."""
    tables = run_json_command(directory, "rows", old, new, "--key", "id")
    return [sum(table[change] for table in tables) for change in ("inserted", "updated", "deleted")]


def write_table(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def write_query(path, query, options=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(f"COPY ({query}) TO '{path}' (FORMAT parquet{options})")


def replace_in_footer(path, old, new):
    """Replaces the first occurrence of `old` in the Thrift-encoded footer."""
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    assert old in content[start:-8]
    footer = content[start:-8].replace(old, new, 1)
    path.write_bytes(content[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


@pytest.fixture
def read_column(tmp_path, sql):
    """Returns a function that reads `v` of the table `lake/t`, and checks that a version and a checkout agree."""

    def read(expression="v"):
        lakediff.commit(tmp_path / "lake", "test")
        lakediff.checkout(f"{tmp_path}/lake@1", tmp_path / "out")
        name = "t" if (tmp_path / "lake/t").exists() else "t.parquet"
        query = f"SELECT {expression} AS v, arrow_typeof(v) AS type FROM read_table('{{}}/{name}') ORDER BY id"
        rows, *copies = (sql(query.format(lake)) for lake in ("lake", "lake@1", "out"))
        assert copies == [rows, rows]
        assert lakediff.commit(tmp_path / "out", "unchanged", if_changed=True) == 1
        return [row["v"] for row in rows]

    return read


@pytest.mark.parametrize("data_page_version", ["1.0", "2.0"])
def test_page_with_wrong_checksum_is_neither_read_nor_committed(tmp_path, data_page_version):
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    write_table(path := tmp_path / "lake/t.parquet", {"v": [701, 704, 709]}, data_page_version=data_page_version, **options)
    path.write_bytes(path.read_bytes().replace((704).to_bytes(8, "little"), (705).to_bytes(8, "little")))
    for arguments in (["sql", "-c", "FROM 'lake/t.parquet'"], ["commit", "lake", "-m", "test"]):
        process = run_command(tmp_path, *arguments)
        assert process.returncode == 2 and "lake/t.parquet" in process.stderr and "checksum" in process.stderr
    assert "has no versions" in run_command(tmp_path, "log", "lake").stderr


def test_row_groups_are_read_if_footer_has_zero_rows(tmp_path, read_column):
    write_table(path := tmp_path / "lake/t.parquet", {"id": range(6), "v": list("abcdef")})
    # An i64 field with the value 6, then the header of the list of row groups.
    replace_in_footer(path, b"\x16\x0c\x19\x1c", b"\x16\x00\x19\x1c")
    assert pq.read_metadata(path).num_rows == 0
    assert read_column() == pq.read_table(path)["v"].to_pylist() == list("abcdef")


def test_dictionary_page_offset_of_zero_means_no_dictionary(tmp_path, read_column):
    write_table(path := tmp_path / "lake/t.parquet", {"id": range(3), "v": [7, 8, 9]}, use_dictionary=False)
    # After data_page_offset (4), field 11 is inserted before the statistics.
    replace_in_footer(path, b"\x26\x08\x3c", b"\x26\x08\x26\x00\x1c")
    assert pq.read_metadata(path).row_group(0).column(0).dictionary_page_offset == 0
    assert read_column() == pq.read_table(path)["v"].to_pylist() == [7, 8, 9]


def test_private_field_in_column_metadata_is_skipped(tmp_path, read_column):
    options = {"use_dictionary": False, "write_statistics": False}
    write_table(path := tmp_path / "lake/t.parquet", {"id": range(3), "v": [7, 8, 9]}, **options)
    # Between encoding_stats (13) and size_statistics (16), field 15 is inserted as a list of structs, as Dremio has it.
    replace_in_footer(path, b"\x15\x02\x00\x3c", b"\x15\x02\x00\x29\x1c\x1c\x15\x00\x15\xc4\x02\x00\x00\x1c")
    assert read_column() == pq.read_table(path)["v"].to_pylist() == [7, 8, 9]


@pytest.mark.parametrize("annotation", [b"\xec", b"\x0c\xc8\x01"], ids=["UUID", "unknown"])
def test_inapplicable_or_unknown_logical_type_is_ignored(tmp_path, read_column, annotation):
    write_table(path := tmp_path / "lake/t.parquet", {"id": range(3), "v": [b"a", b"b", b"c"]}, store_schema=False)
    # After the name (4) of the schema element, logicalType (10) is inserted.
    replace_in_footer(path, b"\x18\x01v\x00", b"\x18\x01v\x6c" + annotation + b"\x00\x00\x00")
    assert read_column("v::VARCHAR") == [value.decode() for value in pq.read_table(path)["v"].to_pylist()] == list("abc")


def test_variant_is_read_as_json_and_checked_out_as_variant(tmp_path, read_column):
    write_query(tmp_path / "lake/t.parquet", VARIANT_ROWS.format(4))
    assert read_column() == ['{"n":0,"tags":["a","b0"]}', '{"at":{"x":1.5},"n":1}', '"text 2"', None]
    for query in ("DESCRIBE '{}/t.parquet'", "FROM '{}/t.parquet'"):
        expected, actual = (duckdb.sql(query.format(tmp_path / lake)).fetchall() for lake in ("lake", "out"))
        assert actual == expected


@pytest.mark.parametrize("shredding", ["STRUCT(n BIGINT)", "VARCHAR"])
def test_variant_with_inserted_rows_and_other_shredding_has_no_updates(tmp_path, shredding):
    write_query(tmp_path / "old/t.parquet", VARIANT_ROWS.format(30))
    write_query(tmp_path / "new/t.parquet", VARIANT_ROWS.format(40), f", SHREDDING {{'v': '{shredding}'}}")
    assert pq.read_schema(tmp_path / "old/t.parquet") != pq.read_schema(tmp_path / "new/t.parquet")
    assert run_json_command(tmp_path, "diff", "old", "new") == []
    assert count_changes(tmp_path, "old", "new") == [10, 0, 0]


def test_variant_parts_with_different_shredding_form_one_table(tmp_path, read_column):
    write_query(tmp_path / "lake/t/part-0.parquet", "SELECT 1 AS id, {'a': 1}::VARIANT AS v")
    write_query(tmp_path / "lake/t/part-1.parquet", "SELECT 2 AS id, [true]::VARIANT AS v")
    assert read_column() == ['{"a":1}', "[true]"]


def test_nested_variant_that_only_spark_schema_declares_is_read(tmp_path, read_column):
    variant = {"value": b"\x0c\x2a", "metadata": b"\x01\x00\x00"}  # The 8-bit integer 42.
    table = pa.table({"id": [1], "v": [{"items": [variant, None], "metadata": "text"}]})
    spark_schema = {"org.apache.spark.sql.parquet.row.metadata": '{"type":"array","elementType":"variant"}'}
    (tmp_path / "lake").mkdir()
    pq.write_table(table.replace_schema_metadata(spark_schema), tmp_path / "lake/t.parquet")
    assert read_column() == [{"items": ["42", None], "metadata": "text"}]


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
def test_int96_keeps_nanoseconds_in_version_and_checkout(tmp_path, read_column, zone):
    generator = random.Random(1)
    values = [NANOSECONDS, None, -1, *(generator.randrange(-(2**62), 2**62) for _ in range(50))]
    timestamps = pa.array(values, pa.timestamp("ns", zone))
    nested = pa.ListArray.from_arrays(range(len(values) + 1), timestamps)
    columns = {"id": range(len(values)), "v": timestamps, "nested": nested}
    write_table(tmp_path / "lake/t.parquet", columns, use_deprecated_int96_timestamps=True, row_group_size=20)
    assert read_column("v::BIGINT") == values
    assert count_changes(tmp_path, "lake@1", "lake") == [0, 0, 0]
    assert pq.read_table(tmp_path / "out/t.parquet") == pq.read_table(tmp_path / "lake/t.parquet")


def test_change_of_one_nanosecond_in_int96_is_an_update(tmp_path):
    for lake, value in (("old", NANOSECONDS), ("new", NANOSECONDS + 1)):
        columns = {"id": [1], "v": pa.array([value], pa.timestamp("ns"))}
        write_table(tmp_path / lake / "t.parquet", columns, use_deprecated_int96_timestamps=True, store_schema=False)
    assert count_changes(tmp_path, "old", "new") == [0, 1, 0]


def test_int96_with_nanoseconds_and_far_year_keeps_both(tmp_path, read_column):
    options = {"use_deprecated_int96_timestamps": True, "compression": "none", "write_statistics": False}
    columns = {"id": [1, 2], "v": pa.array([NANOSECONDS, 0], pa.timestamp("ns"))}
    write_table(path := tmp_path / "lake/t.parquet", columns, **options)
    epoch_day, far_day = 2_440_588, 2_440_588 + (FAR_FUTURE.date() - dt.date(1970, 1, 1)).days
    path.write_bytes(path.read_bytes().replace(epoch_day.to_bytes(4, "little"), far_day.to_bytes(4, "little")))
    assert read_column() == [NANOSECONDS_TEXT, "9999-12-31T00:00:00"]


@pytest.mark.filterwarnings("ignore:.* is read as text")
@pytest.mark.parametrize("is_int96", [False, True])
@pytest.mark.parametrize(
    ("nanoseconds", "other", "expected_type", "expected_first"),
    [
        (1_700_000_000 * 10**9, FAR_FUTURE, "Timestamp(µs)", "2023-11-14T22:13:20"),
        (NANOSECONDS, FAR_FUTURE.replace(year=2024), "Timestamp(ns)", NANOSECONDS_TEXT),
        (NANOSECONDS, FAR_FUTURE, "Utf8View", NANOSECONDS_TEXT),
    ],
)
def test_parts_with_different_timestamp_units_keep_every_value(
    tmp_path, sql, read_column, is_int96, nanoseconds, other, expected_type, expected_first
):
    write_table(tmp_path / "lake/t/part-0.parquet", {"id": [1], "v": pa.array([nanoseconds], pa.timestamp("ns"))})
    write_table(tmp_path / "lake/t/part-1.parquet", {"id": [2], "v": [other]}, use_deprecated_int96_timestamps=is_int96)
    assert read_column() == [expected_first, other.isoformat()]
    assert sql("SELECT DISTINCT arrow_typeof(v) AS type FROM read_table('lake/t')") == [{"type": expected_type}]


def test_error_on_mixed_timestamp_units_names_column_but_no_value(tmp_path):
    # The statistics do not show the nanoseconds, as they are in neither the minimum nor the maximum.
    values = pa.array([0, NANOSECONDS, 2 * 10**18], pa.timestamp("ns"))
    write_table(tmp_path / "t/part-0.parquet", {"born_at": values})
    write_table(tmp_path / "t/part-1.parquet", {"born_at": [FAR_FUTURE]})
    process = run_command(tmp_path, "sql", "-c", "FROM read_table('t')")
    assert process.returncode == 2
    cause = "column born_at: a value of type Timestamp(ns) does not fit Timestamp(µs), its type in the table"
    assert process.stderr == f"error: t/part-0.parquet: cannot be read as Parquet: {cause}\n"


def test_interval_of_700_hours_is_positive(tmp_path, read_column):
    write_query(tmp_path / "lake/t.parquet", "SELECT 1 AS id, INTERVAL '2 months 700 hours' AS v")
    assert read_column() == ["2 mons 700 hours"]


@pytest.mark.parametrize("values", [["fragile"], [2**60 + 1], [[1, 2]], [{"a": True}]])
@pytest.mark.parametrize("null_part", [0, 1])
def test_all_null_float_part_takes_type_of_other_part(tmp_path, read_column, values, null_part):
    write_table(tmp_path / f"lake/t/part-{null_part}.parquet", {"id": [1], "v": pa.nulls(1, pa.float64())})
    write_table(tmp_path / f"lake/t/part-{1 - null_part}.parquet", {"id": [2], "v": values})
    assert read_column() == [None, *values]


def test_names_that_differ_in_case_across_parts_are_one_column(tmp_path, sql, read_column):
    write_table(tmp_path / "lake/t/part-0.parquet", {"id": [1], "v": [{"toll": 1}]})
    write_table(tmp_path / "lake/t/part-1.parquet", {"ID": [2], "V": [{"Toll": 2.5}]})
    assert read_column() == [{"toll": 1}, {"toll": 2.5}]
    assert sql("SELECT * FROM read_table('lake/t') WHERE id = 2") == [{"id": 2, "v": {"toll": 2.5}}]


def test_names_that_differ_in_case_stay_apart_if_one_part_has_both(tmp_path, sql):
    for index, columns in enumerate([{"x": [1]}, {"X": [2]}, {"x": [3], "X": [4]}]):
        write_table(tmp_path / f"t/part-{index}.parquet", {"id": [index], **columns})
    rows = sql("FROM read_table('t') ORDER BY id")
    assert [(row["x"], row["X"]) for row in rows] == [(1, None), (None, 2), (3, 4)]


@pytest.mark.parametrize("data_type", [pa.float32(), pa.float64()])
@pytest.mark.parametrize("layout", [{"row_group_size": 4}, {"write_page_index": True, "max_rows_per_page": 4}])
def test_pruning_keeps_rows_with_nan(tmp_path, sql, data_type, layout):
    values = [1, math.nan, 1, 1, 9, 9, 9, 9, 1, 1, -math.nan, 1]
    write_table(tmp_path / "t.parquet", {"id": range(12), "x": pa.array(values, data_type)}, **layout)
    for condition in ("x <> 1", "x > 5", "x < 0", "x = 'NaN'::DOUBLE", "id < 4 AND NOT x <= 1"):
        rows = sql(f"SELECT id, {condition} AS is_match FROM 't.parquet' ORDER BY id")
        expected = [{"id": row["id"]} for row in rows if row["is_match"]]
        assert sql(f"SELECT id FROM 't.parquet' WHERE {condition} ORDER BY id") == expected, condition
    assert sql("SELECT id FROM 't.parquet' WHERE x <> 1 AND id < 4") == [{"id": 1}]


@pytest.mark.parametrize(
    ("index", "expected_columns"),
    [
        (pd.Index([7, 2, 4]), ["v"]),
        (pd.Index([7, 2, 4], name="id"), ["v", "id"]),
        (pd.Index([7, 2, 4], name="v"), ["v", "__index_level_0__"]),
        (pd.MultiIndex.from_arrays([[7, 2, 4], [1, 5, 3]], names=["id", None]), ["v", "id"]),
        (pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-09"]), ["v", "__index_level_0__"]),
    ],
)
def test_unnamed_pandas_row_numbers_are_no_column(tmp_path, sql, index, expected_columns):
    (tmp_path / "lake").mkdir()
    frame = pd.DataFrame({"v": [10, 20, 30]}, index=index)
    frame.to_parquet(tmp_path / "lake/t.parquet")
    lakediff.commit(tmp_path / "lake", "test")
    lakediff.checkout(f"{tmp_path}/lake@1", tmp_path / "out")
    assert [list(sql(f"FROM '{lake}/t.parquet'")[0]) for lake in ("lake", "lake@1")] == [expected_columns] * 2
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/t.parquet"), frame)
