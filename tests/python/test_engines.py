"""The probes, run through real engines. What is inferred must agree with their docs, and predict fresh input."""

import datetime as dt
import random

import bytewax.operators as op
import bytewax.operators.windowing as win
import lakediff
import polars as pl
import pytest
from bytewax import testing
from bytewax.dataflow import Dataflow

SIZE, SLIDE, EPOCH = 5, 2, dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def polars(stream, size, slide, **options):
    times = stream.with_columns(pl.from_epoch("time", "s"))
    windows = times.group_by_dynamic("time", every=f"{slide}s", period=f"{size}s", **options)
    return windows.agg(min_id=pl.min("id"), max_id=pl.max("id")).drop("time")


def bytewax(stream, size, slide):
    flow, reports = Dataflow("probe"), []
    # Its watermark would otherwise follow the wall clock too.
    clock = win.EventClock(lambda row: EPOCH + dt.timedelta(seconds=row["time"]), dt.timedelta(0), lambda: EPOCH, lambda _: None)
    windower = win.SlidingWindower(dt.timedelta(seconds=size), dt.timedelta(seconds=slide), EPOCH)
    tuples = op.key_on("key", op.input("in", flow, testing.TestingSource(stream.to_dicts())), lambda _: "all")
    op.output("out", win.collect_window("collect", tuples, clock, windower).down, testing.TestingSink(reports))
    testing.run_main(flow)
    ids = [[row["id"] for row in rows] for _, (_, rows) in sorted(reports, key=lambda report: report[1][0])]
    return pl.DataFrame({"min_id": map(min, ids), "max_id": map(max, ids)})


# Polars truncates the first time to `every` (start_by="window"), or starts at it ("datapoint"). Bytewax opens every
# window that is aligned to `align_to`, with its start inclusive. Both leave out empty windows and close all at the end.
@pytest.mark.parametrize(("engine", "options", "start", "closed"), [
    (polars, {}, "truncated", "left"),
    (polars, {"closed": "right"}, "truncated", "right"),
    (polars, {"start_by": "datapoint"}, "first", "left"),
    (bytewax, {}, "epoch", "left"),
])
def test_what_is_inferred_is_documented_and_predicts(engine, options, start, closed):
    probes = lakediff.window_probes(SIZE, SLIDE).to_polars()
    output = pl.concat(engine(stream, SIZE, SLIDE, **options).with_columns(probe=probe)
                       for (probe,), stream in probes.group_by("probe", maintain_order=True))
    fits = list(lakediff.infer_windows(probes, output, SIZE, SLIDE))
    assert {(fit["class"], fit["fits"]) for fit in fits} == {(1, True)}
    documented = {"unit": "time", "tick": "time", "report": "wc+ne", "start": start, "closed": closed, "flush": True}
    assert any(documented.items() <= fit.items() for fit in fits)

    # Bytewax refuses gaps between windows.
    rng = random.Random(1)
    for size, slide in [(SIZE, SLIDE), (60, 60), (90, 7), *[(3, 10)] * (engine is polars)] * 5:
        times = sorted(rng.randrange(1000, 1000 + 40 * size) for _ in range(60))
        fresh = pl.DataFrame({"id": range(60), "time": times})
        predicted = lakediff.replay_windows(fresh, size, slide, **documented).to_polars()
        assert predicted.select("min_id", "max_id").rows() == engine(fresh, size, slide, **options).rows()
