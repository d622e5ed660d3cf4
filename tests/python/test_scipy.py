"""The statistical measures against SciPy, on seeded random samples."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import spatial, stats


@pytest.fixture
def measure(sql, tmp_path):
    """Applies some calls to each pair of samples, which is one group of one query."""

    def run(calls, pairs):
        tables = [
            pa.table({"g": np.full(len(values), group), side: values})
            for group, pair in enumerate(pairs)
            for side, values in zip("ab", pair, strict=True)
        ]
        pq.write_table(pa.concat_tables(tables, promote_options="default"), tmp_path / "t.parquet")
        rows = sql(f"SELECT {', '.join(calls)} FROM 't.parquet' GROUP BY g ORDER BY g")
        return [[float(value) for value in row.values()] for row in rows]

    return run


# The last sizes reach each of the asymptotic methods.
@pytest.mark.parametrize(
    "sizes", [(1, 1), (3, 7), (50, 50), (997, 1500), (10001, 2), (10001, 30), (10001, 139), (10001, 600), (30000, 25000)]
)
def test_kolmogorov_smirnov(measure, sizes):
    random = np.random.default_rng(sizes)
    scale = np.sqrt(sum(sizes) / np.prod(sizes))
    pairs = [(random.normal(size=sizes[0]), random.normal(shift * scale, size=sizes[1])) for shift in (0, 0, 1, 2, 4, 9, 30)]
    pairs += [(a.round(1), b.round(1)) for a, b in pairs[:3]]
    pairs += [(np.linspace(0, 1, sizes[0]), np.linspace(0, 1, sizes[1]) + shift * scale) for shift in (0, 0.1, 0.3)]
    for found, pair in zip(measure(["ks_statistic(a, b)", "ks_pvalue(a, b)"], pairs), pairs, strict=True):
        wanted = stats.ks_2samp(*pair)
        assert found[0] == pytest.approx(wanted.statistic, abs=1e-14)
        assert found[1] == pytest.approx(wanted.pvalue, rel=1e-8, abs=1e-290)


@pytest.mark.parametrize("labels", [2, 30, 4000])
def test_divergences(measure, labels):
    random = np.random.default_rng(labels)
    pairs = [(random.zipf(power, rows) % labels, random.zipf(1.3, 5000) % labels) for power in (1.2, 3) for rows in (9, 8000)]
    calls = ["kl_divergence(a, b)", "kl_divergence(a, b, 0.5)", "js_distance(a, b)", "rank_kl_divergence(a, b, 5)"]
    for found, pair in zip(measure(calls, pairs), pairs, strict=True):
        counts = np.array([np.bincount(side, minlength=labels) for side in pair])
        p, q = counts[:, counts.any(axis=0)]
        ranks = min(5, np.count_nonzero(p), np.count_nonzero(q))
        x, y = (np.sort(side)[::-1][:ranks] for side in (p, q))
        wanted = [
            stats.entropy(p, q),
            stats.entropy(p + 0.5, q + 0.5),
            spatial.distance.jensenshannon(p, q, base=2),
            stats.entropy(x, y) + stats.entropy(y, x),
        ]
        assert found == pytest.approx(wanted, rel=1e-10)
