"""`net_changes` on the change feed that the `deltalake` package writes."""

import random
from itertools import combinations

import lakediff
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

SCHEMA = pa.schema([("id", pa.int64()), ("stock", pa.int64()), ("note", pa.string())])


def generate_rows(generator, ids):
    rows = [{"id": id_, "stock": generator.randrange(2), "note": generator.choice([None, "a"])} for id_ in ids]
    return pa.Table.from_pylist(rows, SCHEMA)


def read_version(path, version):
    rows = DeltaTable(path, version=version).to_pyarrow_table(engine="datafusion")
    return rows, {row["id"]: row for row in rows.to_pylist()}


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    path, generator = tmp_path_factory.mktemp("delta"), random.Random(1)
    write_deltalake(path, generate_rows(generator, range(30)), configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(path).update({"stock": "1 - stock"}, predicate="id % 2 = 0")
    DeltaTable(path).delete("id % 5 = 0")
    write_deltalake(path, generate_rows(generator, range(5, 40)), mode="overwrite")
    merge = DeltaTable(path).merge(generate_rows(generator, range(0, 50, 3)), "s.id = t.id", source_alias="s", target_alias="t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    DeltaTable(path).update({"id": "id + 100"}, predicate="id % 7 = 0")
    write_deltalake(path, generate_rows(generator, range(12)), mode="overwrite", predicate="id < 12")
    return path


@pytest.mark.parametrize("order", ["_commit_version", "_commit_timestamp"])
@pytest.mark.parametrize("has_base", [False, True])
def test_net_changes_equal_the_difference_between_versions(table_path, order, has_base):
    versions = [read_version(table_path, version) for version in range(7)]
    for start, end in combinations(range(len(versions)), 2):
        (base, old), (_, new) = versions[start], versions[end]
        expected = {id_: ("delete", None) for id_ in old.keys() - new.keys()}
        expected |= {id_: ("update" if id_ in old else "insert", row) for id_, row in new.items() if old.get(id_) != row}
        feed = DeltaTable(table_path).load_cdf(starting_version=start + 1, ending_version=end)
        changes = list(lakediff.net_changes(feed, ["id"], "_change_type", order, base if has_base else None))
        actual = {
            row["id"]: (row["_change_type"], None if row["_change_type"] == "delete" else {name: row[name] for name in SCHEMA.names})
            for row in changes
        }
        assert (actual, len(changes)) == (expected, len(expected)), (start, end)
