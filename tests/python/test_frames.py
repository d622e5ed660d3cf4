"""The objects of other libraries as tables."""

import duckdb
import lakediff
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

PEOPLE = {"id": list(range(10, 50)), "name": [f"person {n * n}" for n in range(40)]}


def select_all(table):
    return lakediff.sql("SELECT * FROM t", t=table).to_arrow()


@pytest.mark.parametrize("index", [pd.RangeIndex(10, 50, name="id"), pd.Index(PEOPLE["id"], name="id")])
def test_named_index_is_a_column(index):
    indexed = pd.DataFrame({"name": PEOPLE["name"]}, index=index)
    assert select_all(indexed).to_pydict() == PEOPLE
    assert select_all(indexed["name"]).to_pydict() == PEOPLE
    assert list(lakediff.diff(pd.DataFrame(PEOPLE), indexed)) == []


def test_set_index_is_no_change():
    frame = pd.DataFrame(PEOPLE)
    for indexed in [frame.set_index("id"), frame.set_index("id", drop=False), frame.set_index(["id", "name"])]:
        assert select_all(indexed).to_pydict() == PEOPLE
        assert list(lakediff.diff(frame, indexed)) == []


def test_polars_null_columns_keep_their_type():
    frame = pl.DataFrame({
        "id": [1, 2, 3],
        "empty": [None] * 3,
        "items": [[None], [], None],
        "nested": [{"a": None, "b": 1}, None, {"a": None, "b": 3}],
        "pair": pl.Series([[None, None]] * 3, dtype=pl.Array(pl.Null, 2)),
    })
    for part in [frame, frame[1:], frame.clear()]:
        table = select_all(part)
        assert table.to_pylist() == part.to_dicts()
        assert table["empty"].type == table["items"].type.value_type == pa.null()
    assert list(lakediff.diff(frame.select("id", "empty"), pa.table({"id": [1, 2, 3], "empty": [None] * 3}))) == []


@pytest.mark.parametrize("create_table", [
    pl.LazyFrame,
    pa.record_batch,
    lambda columns: pyarrow.dataset.dataset(pa.table(columns)),
    lambda columns: duckdb.from_arrow(pa.table(columns)),
])
def test_other_tables_are_arguments_and_variables(create_table):
    people = create_table(PEOPLE)
    assert lakediff.sql("SELECT * FROM people").to_arrow().to_pydict() == PEOPLE
    assert list(lakediff.diff(people, pa.table(PEOPLE))) == []


@pytest.mark.parametrize(("series", "column"), [
    (pd.Series([1, 2], name="n"), "n"),
    (pd.Series([1, 2]), "value"),
    (pl.Series("n", [1, 2]), "n"),
    (pl.Series([1, 2]), "value"),
])
def test_series_is_a_table_of_one_column(series, column):
    assert lakediff.sql("SELECT * FROM series").to_arrow().to_pydict() == {column: [1, 2]}


@pytest.mark.parametrize(("value", "message"), [
    (None, "NoneType"),
    (3, "int"),
    ([{"id": 1}], "list"),
    (["a.csv", "b.csv"], "list"),
    ({"id": [1, 2]}, "list|dict"),
    (np.zeros((2, 2)), "ndarray"),
    (pa.array([1]), "Int64Array"),
    (pa.chunked_array([[1]]), "ChunkedArray"),
    (pl.DataFrame({"o": [object()]}), "'o' has the Polars type Object"),
])
def test_other_objects_raise_type_error(value, message):
    with pytest.raises(TypeError, match=message):
        lakediff.diff(value, pa.table(PEOPLE))
    with pytest.raises(TypeError, match=message):
        select_all(value)


def test_table_function_checks_its_arguments():
    with pytest.raises(TypeError, match="lake must be"):
        lakediff.profile([{"id": 1}])
    twins = {"a": pa.table(PEOPLE), "b": pa.table(PEOPLE)}
    assert list(lakediff.similar_columns(twins, np.float32(0.5))) == list(lakediff.similar_columns(twins, 0.5)) != []


def test_series_named_like_a_column_is_not_read():
    people, name = pa.table(PEOPLE), pd.Series([object()])  # noqa: F841
    assert lakediff.sql("SELECT id, name FROM people").to_arrow().to_pydict() == PEOPLE
