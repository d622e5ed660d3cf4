"""`similar_columns` on TPC-H, whose foreign keys and shared distributions are known."""

import subprocess
import sys
from pathlib import Path


def test_look_alike_columns_are_found(sql, tmp_path):
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "--scale-factor", "0.01", "--output-dir", tmp_path / "lake"], check=True)
    found = {(row["column_a"], row["column_b"]): row["measure"] for row in sql("SELECT * FROM similar_columns('lake')")}

    assert found["l_orderkey", "o_orderkey"] == "jaccard"
    assert found["l_partkey", "p_partkey"] == "jaccard"
    assert found["ps_suppkey", "s_suppkey"] == "jaccard"
    assert found["c_nationkey", "n_nationkey"] == "jaccard"
    assert found["c_acctbal", "s_acctbal"] == "ks_statistic"
    assert found["l_shipdate", "o_orderdate"] == "ks_statistic"
    assert found["c_mktsegment", "o_orderpriority"] == "rank_kl_divergence"
    assert ("l_extendedprice", "o_totalprice") not in found
    assert ("c_phone", "s_phone") not in found
    assert ("l_quantity", "p_retailprice") not in found
