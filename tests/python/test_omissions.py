"""Parts from real writers, in a real object store, and omissions as a browser and a notebook see them."""

import contextlib
import gzip
import io
import json
import subprocess

import duckdb
import jsonschema
import lakediff
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from test_object_stores import server, store  # noqa: F401
from test_watch import Watcher, lake, until  # noqa: F401

TABLE = pa.table({"id": range(60), "name": [f"name {index * index}" for index in range(60)]})


def write_with_duckdb(directory):
    options = "FORMAT parquet, PER_THREAD_OUTPUT, FILENAME_PATTERN 'data_{uuid}'"
    duckdb.connect().from_arrow(TABLE).query("t", f"COPY t TO '{directory}' ({options})")


def write_with_pyarrow(directory):
    pq.write_to_dataset(TABLE, directory)


def write_with_polars(directory):
    polars.from_arrow(TABLE).lazy().sink_parquet(polars.PartitionBy(directory, max_rows_per_file=5), mkdir=True)


@pytest.mark.parametrize("write", [write_with_duckdb, write_with_pyarrow, write_with_polars])
def test_parts_of_real_writers_are_one_table(tmp_path, write):
    write(tmp_path / "old")
    write(tmp_path / "new")
    assert repr(lakediff.diff(tmp_path / "old", tmp_path / "new")) == "No schema changes in 1 table."
    assert {row["table_name"] for row in lakediff.profile(tmp_path / "old")} == {"old"}


def test_objects_without_extension_are_detected_at_bounded_cost(store):  # noqa: F811
    buffer = io.BytesIO()
    pq.write_table(TABLE, buffer)
    store.put("lake/people/000000_0", buffer.getvalue())
    store.put("lake/orders/000000_0.gz", gzip.compress(b'{"id": 1}\n{"id": 2}\n'))
    store.put("lake/README", b"a,b\n1,2\n")
    store.put("lake/blob", bytes(1 << 20))
    query = "SELECT (SELECT count(*) FROM people) AS people, (SELECT sum(id) FROM orders) AS orders"
    process = store.run("sql", "--lake", f"{store.url}/lake", "--format", "json", "-c", query)
    assert json.loads(process.stdout) == [{"people": 60, "orders": 3}]
    assert "not recognised as a table: blob" in process.stderr
    assert [size for path, size in store.fetched() if path.endswith(("blob", "README"))] == [64 << 10]


def test_iceberg_data_prefix_is_refused(store):  # noqa: F811
    store.put("t/data/0.csv", b"id\n1\n")
    store.put("t/metadata/00000-a.metadata.json", b"{}")
    process = store.run("profile", f"{store.url}/t/data")
    assert process.returncode == 2 and "an Iceberg table" in process.stderr


def test_unread_table_is_breaking_and_stays_on_a_filtered_page(tmp_path, browser, binary):
    for version, columns in [("old", ["id", "name"]), ("new", ["id"])]:
        (tmp_path / version).mkdir()
        pq.write_table(TABLE.select(columns), tmp_path / version / "people.parquet")
        orc.write_table(TABLE, tmp_path / version / "<img src=x>.orc")
    assert lakediff.diff(tmp_path / "old", tmp_path / "old").breaking
    diff = lakediff.diff(tmp_path / "old", tmp_path / "new")
    jsonschema.validate(list(diff), json.loads(subprocess.check_output([binary, "json-schema"])))
    with contextlib.closing(browser.new_page()) as page:
        page.set_content(diff.to_html())
        page.check("#breaking")
        assert "! <img src=x>: unsupported format" in page.inner_text("#omissions")
        assert "1 table not fully compared" in page.inner_text("h1") and page.locator("img").count() == 0


def test_status_page_shows_an_emptied_table_until_it_is_compared(lake):  # noqa: F811
    records = (lake / "stock.jsonl").read_text()
    with Watcher(lake, "--every", "0.1") as watcher:
        watcher.next()
        (lake / "stock.jsonl").write_text("")
        assert [failure["table"] for failure in watcher.next()["failures"]] == ["stock"]
        assert "has no records" in until(lambda: "1 not covered" in (page := watcher.get()[1]) and page)
        (lake / "stock.jsonl").write_text(records.replace('"kilos"', '"weight"'))
        assert [row["statement"] for row in watcher.next()["operations"]] == ["RENAME stock.kilos TO stock.weight"]
        until(lambda: "all tables covered" in watcher.get()[1])
