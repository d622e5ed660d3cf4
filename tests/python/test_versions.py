"""Versions as other programs read them, and commits that the operating system cuts short."""

import datetime as dt
import decimal
import itertools
import resource
import shutil
import signal
import subprocess

import duckdb
import lakediff
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import BINARY, require

DAY = dt.datetime(2024, 2, 29, 12, tzinfo=dt.UTC)
EVERY_TYPE = {
    "id": pa.array([1, 1, 3], pa.uint64()),
    "small": pa.array([1, None, -3], pa.int8()),
    "half": pa.array([1.5, None, 2.0], pa.float16()),
    "large": pa.array(["a", "", None], pa.large_string()),
    "coded": pa.array(["x", "y", "x"]).dictionary_encode(),
    "bytes": pa.array([b"\0\xff", b"", None]),
    "fixed": pa.array([b"ab", None, b"cd"], pa.binary(2)),
    "money": pa.array([decimal.Decimal("1.10"), None, decimal.Decimal("-2.00")], pa.decimal128(9, 2)),
    "wide": pa.array([decimal.Decimal(10**45), None, 0], pa.decimal256(50, 0)),
    "zoned": pa.array([DAY, None, DAY], pa.timestamp("ns", "Europe/Berlin")),
    "naive": pa.array([0, 1, None], pa.timestamp("ms")),
    "clock": pa.array([1, 2, None], pa.time32("ms")),
    "span": pa.array([1, None, 3], pa.duration("s")),
    "nothing": pa.nulls(3),
    "pair": pa.array([[1, 2], [3, 4], [5, None]], pa.list_(pa.int32(), 2)),
    "deep": pa.array([[{"a": [1], "b": "x"}], [], None]),
    "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
}
DUCK = """SELECT i AS id, md5(i::TEXT)::UUID AS uuid, to_months(i::INT) + to_days(2) + to_seconds({n} * (i = 3)::INT) AS span,
          [md5('a')::UUID] AS uuids, '{{"a": 1}}'::JSON AS doc, 1.5::DECIMAL(30, 3) AS big, TIME '01:02:03' AS clock,
          TIMESTAMPTZ '2024-01-01 00:00:00+00' AS moment, 'a'::ENUM('a', 'b') AS label FROM range(40) t(i)"""


def test_pyarrow_gets_its_types_and_metadata_back(tmp_path, sql):
    (tmp_path / "lake").mkdir()
    first = pa.concat_tables([pa.table(EVERY_TYPE, metadata={"owner": "sales"})] * 10)
    first = first.cast(first.schema.set(0, first.schema.field(0).with_nullable(False)))
    patched = pa.concat_tables([first.slice(1, 20), first.slice(0, 1).set_column(0, first.field(0), pa.array([9], pa.uint64())), first.slice(21)])
    for version, table in enumerate([first, patched], 1):
        pq.write_table(table, tmp_path / "lake/t.parquet", compression="gzip")
        assert lakediff.commit(tmp_path / "lake", "test") == version
        assert lakediff.checkout(f"{tmp_path}/lake@{version}", tmp_path / "out", force=True) == ["t.parquet"]
        assert pq.read_table(tmp_path / "out/t.parquet").equals(pq.read_table(tmp_path / "lake/t.parquet"), check_metadata=True)
        assert pq.read_metadata(tmp_path / "out/t.parquet").row_group(0).column(0).compression == "GZIP"
        assert lakediff.read_table(f"{tmp_path}/lake@{version}/t").to_arrow() == lakediff.read_table(tmp_path / "lake/t.parquet").to_arrow()
    assert all(pq.read_table(path).num_columns > 0 for path in (tmp_path / "lake/.lakediff/data").iterdir())


def test_duckdb_gets_its_types_back(tmp_path, sql):
    (tmp_path / "lake").mkdir()
    for version in (1, 2):
        duckdb.sql(f"COPY ({DUCK.format(n=version)}) TO '{tmp_path}/lake/t.parquet'")
        lakediff.commit(tmp_path / "lake", "test")
        lakediff.checkout(f"{tmp_path}/lake@{version}", tmp_path / "out", force=True)
        for query in ("DESCRIBE '{}'", "SELECT COLUMNS(*)::TEXT FROM '{}'"):
            was, now = (duckdb.sql(query.format(tmp_path / folder / "t.parquet")).fetchall() for folder in ("lake", "out"))
            assert now == was
        assert sql(f"FROM 'lake@{version}/t'") == sql("FROM 'lake/t.parquet'")


def test_a_frame_keeps_its_index_and_legacy_timestamps_their_instants(tmp_path):
    (tmp_path / "lake").mkdir()
    frame = pd.DataFrame({"kind": pd.Categorical(["a", "b"]), "n": pd.array([1, None], "Int64")}, index=["p", "q"])
    frame.to_parquet(tmp_path / "lake/frame.parquet")
    far = pa.table({"at": pa.array([dt.datetime(9999, 1, 1, tzinfo=dt.UTC)], pa.timestamp("us"))})
    pq.write_table(far, tmp_path / "lake/spark.parquet", use_deprecated_int96_timestamps=True)
    lakediff.commit(tmp_path / "lake", "test", store=tmp_path / "store")
    lakediff.checkout(f"{tmp_path}/lake@1", tmp_path / "out", store=tmp_path / "store")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/frame.parquet"), pd.read_parquet(tmp_path / "lake/frame.parquet"))
    assert pq.read_table(tmp_path / "out/spark.parquet") == far


def test_categories_keep_their_order_and_a_checkout_is_no_change(tmp_path):
    (tmp_path / "lake").mkdir()
    sizes = pd.Categorical(["large", None, "small", "large"] * 50, ["small", "unused", "large"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "id": range(200), "note": [f"row {n}" for n in range(200)]})
    frame.to_parquet(tmp_path / "lake/t.parquet", row_group_size=64)
    lakediff.commit(tmp_path / "lake", "test")
    lakediff.checkout(f"{tmp_path}/lake@1", tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/t.parquet"), frame)
    assert lakediff.commit(tmp_path / "out", "again", if_changed=True) == 1


def test_a_checkout_is_no_change_however_the_writer_laid_out_its_types(tmp_path):
    (lake := tmp_path / "lake").mkdir()
    pq.write_table(pa.table(EVERY_TYPE), lake / "arrow.parquet")
    pq.write_table(pa.table(EVERY_TYPE), lake / "bare.parquet", store_schema=False, use_compliant_nested_type=False)
    pq.write_table(pa.table({"at": EVERY_TYPE["naive"]}), lake / "spark.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    duckdb.sql(f"COPY ({DUCK.format(n=1)}) TO '{lake}/duck.parquet'")
    lakediff.commit(lake, "test")
    lakediff.checkout(f"{lake}@1", tmp_path / "out")
    done = subprocess.run([BINARY, "commit", tmp_path / "out", "-m", "same"], capture_output=True, text=True, check=True)
    assert "no table changed" in done.stdout


def test_another_type_or_metadata_is_a_change(tmp_path):
    (lake := tmp_path / "lake").mkdir()
    for version, (digits, owner) in enumerate([(9, "sales"), (8, "sales"), (8, "stock")], 1):
        table = pa.table({"money": EVERY_TYPE["money"].cast(pa.decimal128(digits, 2))}, metadata={"owner": owner})
        pq.write_table(table, lake / "t.parquet")
        assert lakediff.commit(lake, "test", if_changed=True) == version


@pytest.fixture
def changed(tmp_path):
    """A lake that has changed since its one version."""
    (tmp_path / "lake").mkdir()
    for rows in (3000, 3100):
        pq.write_table(pa.table({"id": range(rows)}), tmp_path / "lake/a.parquet")
        (tmp_path / "lake/b.csv").write_text("id\n" + "".join(f"{n * n * rows}\n" for n in range(rows)))
        if rows == 3000:
            lakediff.commit(tmp_path / "lake", "first")
    return tmp_path / "lake"


def versions_are_whole(lake):
    """Gives how many there are."""
    assert list(lakediff.verify(lake)) == []
    counts = [len(lakediff.read_table(f"{lake}@{row['version']}/{table}")) for row in lakediff.versions(lake) for table in "ab"]
    assert counts in ([3000, 3000], [3100, 3100, 3000, 3000])
    return len(counts) // 2


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_a_commit_that_fails_at_any_write_is_whole_or_absent(changed, tmp_path, fault):
    numbers = itertools.count()

    def versions_after(calls, nth=1, file=None):
        """Gives None if there was no such call."""
        lake = shutil.copytree(changed, tmp_path / f"try{next(numbers)}")
        options = [f"--trace={calls}", f"--inject={calls}:{fault}:when={nth}"]
        options += [f"--trace-path={lake}/.lakediff/{file}"] if file else []
        command = [require("strace"), "-f", "-o", tmp_path / "trace", *options, BINARY, "commit", lake, "-m", "second"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        if not any(sign in (tmp_path / "trace").read_text() for sign in ("INJECTED", "SIGKILL")):
            return None
        count = versions_are_whole(lake)
        assert done.returncode != 0 or count == 2
        assert lakediff.commit(lake, "again", if_changed=True) == versions_are_whole(lake) == 2
        return count

    # Threads also wake each other with `write`, which no full disk can fail. The next test fails only those to files.
    for call in ["fsync", "renameat", "renameat2", *(["write"] if fault == "signal=KILL" else [])]:
        next(nth for nth in itertools.count(1) if versions_after(call, nth) is None)
    # strace counts calls for each thread, so only the file that it concerns is sure to pick one of the last.
    last_steps = [("/^rename", "versions/2"), ("fsync", "versions"), ("/^rename", "store")]
    assert [versions_after(calls, file=file) for calls, file in last_steps] == [1, 2, 2]


@pytest.mark.parametrize(("folder", "room"), [("data", 0), ("data", 2000), ("manifests", 350), ("versions", 50_000)])
def test_a_full_disk_is_an_error_that_leaves_no_version(changed, folder, room):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    if folder == "manifests":
        # With no new cells, only an empty Parquet file is written before the manifest.
        lakediff.checkout(f"{changed}@1", changed, force=True)
    command = [BINARY, "commit", changed, "-m", "x" * 60_000]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and f"/.lakediff/{folder}/" in done.stderr and "File too large" in done.stderr
    assert versions_are_whole(changed) == 1 and not list(changed.rglob(".draft*"))
