"""lakediff's functions inside the `datafusion` package."""

import datafusion
import lakediff
import pyarrow as pa
import pytest
from conftest import ROOT

OLD, NEW = ROOT / "testdata/demo/old", ROOT / "testdata/demo/new"
NUMBERS = "(SELECT value AS a, value * 2 AS b, 'w' || (value % 90) AS s, 'w' || (value % 70) AS t, value % 3 AS g FROM range(20000))"


@pytest.fixture
def ctx():
    ctx = datafusion.SessionContext()
    lakediff.register(ctx)
    return ctx


@pytest.mark.parametrize("query", [
    f"SELECT jaccard(a, b) j, ks_statistic(a, b) k, ngram_jaccard(s, t, 2) n, kl_divergence(s, t, 0.5) d FROM {NUMBERS}",
    f"SELECT g, inclusion(a, b) FILTER (WHERE a > 9) i, domain_class(s) c FROM {NUMBERS} GROUP BY g ORDER BY g",
    f"SELECT edit_similarity(s, t, 1) e, pattern_join(s, t, 1) p, sketch_distinct(column_sketch(s)) n FROM {NUMBERS}",
    f"SELECT containment(a, b) OVER (ORDER BY a ROWS 3 PRECEDING) c FROM {NUMBERS} WHERE a < 6",
    f"SELECT statement, join_on FROM schema_diff('{OLD}', '{NEW}') WHERE breaking",
    f"SELECT count(*) n FROM similar_columns('{OLD}', 0.5)",
    f"SELECT sum(kilos) k FROM read_table('{NEW}/warehouse.jsonl')",
    f"SELECT (SELECT count(*) FROM profile('{OLD}')) a, (SELECT count(*) FROM profile('{NEW}')) b",
])
def test_the_answers_are_those_of_lakediff_itself(ctx, query):
    assert ctx.sql(query).to_pylist() == lakediff.sql(query).to_arrow().to_pylist() != []


def test_the_hosts_tables_are_arguments(ctx, tmp_path):
    ctx.from_arrow(pa.table({"id": range(50), "price": [n * 1.37 for n in range(50)]}), "before")
    ctx.sql("SELECT id, price AS cost FROM before").write_parquet(tmp_path / "after.parquet")
    ctx.register_parquet("after", tmp_path / "after.parquet")
    diff = ctx.sql("SELECT statement FROM schema_diff('before', 'after')")
    assert diff.to_pylist() == [{"statement": "RENAME before.price TO after.cost"}]


def test_the_hosts_schemas_are_lakes_and_its_tables_can_be_queried(ctx):
    for schema, column in [("old", "price"), ("new", "Net cost")]:
        ctx.sql(f"CREATE SCHEMA {schema}")
        ctx.sql(f'CREATE TABLE {schema}.items AS SELECT value AS id, value * 1.37 AS "{column}" FROM range(50)').collect()
    assert ctx.sql("SELECT to_column FROM schema_diff('old.*', 'new.*')").to_pylist() == [{"to_column": "Net cost"}]
    question = "'SELECT id FROM old.items WHERE id > 9 AND (SELECT count(*) FROM new.items) = 50', 'id = 3'"
    blamed = ctx.sql(f"SELECT clauses FROM why_not({question}) WHERE verdict = 'blocking'")
    assert blamed.to_pylist() == [{"clauses": ["items.id > 9"]}]


def test_an_error_names_its_cause(ctx):
    with pytest.raises(Exception, match="nowhere: No such file"):
        ctx.sql("SELECT * FROM profile('nowhere')").collect()


def test_another_version_is_refused(monkeypatch):
    monkeypatch.setattr(datafusion, "__version__", "54.1.0")
    with pytest.raises(lakediff.VersionError, match=r"needs datafusion 56, but 54\.1\.0"):
        lakediff.register(datafusion.SessionContext())
