//! An engine's input and output in memory, to hold parameter sets to.

use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, new_null_array};
use datafusion::arrow::compute::{cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use indexmap::IndexMap;
use itertools::Itertools;

use super::clock::{Clock, STRICT};
use super::model::{Lengths, Semantics};
use super::simulator::{Arrivals, Simulator};
use super::tuples::{Input, PROBE, find};
use crate::error::input_error;
use crate::lake::Table;

/// In the input, and in the output.
const MAX_ROWS: usize = 20_000_000;
/// Engines add floats in different orders.
const DOUBLE_ERROR: f64 = 1e-9;
const SINGLE_ERROR: f64 = 1e-5;
/// Sums may have been rounded to so many places.
const MAX_PLACES: i32 = 6;
/// An integer time past this is taken for milliseconds since 1970, as it would be seconds in the year 5138.
const MILLISECONDS: i64 = 100_000_000_000;
const MEASURES: [&str; 4] = ["min_id", "max_id", "count", "sum"];

pub(super) struct Observed {
    pub clock: Clock,
    /// By the probe's name, which is empty if there is only the one stream.
    streams: IndexMap<String, Stream>,
    /// Which of the [`MEASURES`] the output has.
    has: [bool; 4],
    /// By what share of itself a sum may be off.
    sum_error: f64,
    /// By how much more, if the output's sums have fewer places than the values.
    rounding: f64,
}

#[derive(Default)]
struct Stream {
    arrivals: Arrivals,
    ids: Vec<i64>,
    are_ids_rising: bool,
    values: Vec<f64>,
    reports: Vec<Seen>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Seen {
    number: i64,
    ids: [Option<i64>; 2],
    count: i64,
    sum: f64,
}

/// The first report in which a parameter set and the output differ.
#[derive(Clone, Copy)]
pub(super) struct Mismatch {
    /// How many reports agreed before it, in all streams.
    pub agreed: usize,
    stream: usize,
    /// From 0, in its stream.
    pub report: usize,
    simulated: Option<Seen>,
}

impl Observed {
    pub async fn read(ctx: &SessionContext, input: &str, output: &str) -> Result<Self> {
        let source = Input::open(ctx, input, false).await?;
        let (clock, streams, mut rows) = (source.clock.clone(), IndexMap::new(), 0);
        let mut this = Self { clock, streams, has: [false; 4], sum_error: DOUBLE_ERROR, rounding: 0.0 };
        let mut batches = source.read(ctx).await?;
        while let Some(tuples) = batches.try_next().await? {
            rows = within_limit(input, rows + tuples.times.len())?;
            let stream = this.streams.entry(name_of(&tuples.probe)).or_default();
            stream.values.extend(
                cast(&tuples.values, &DataType::Float64)?
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(|value| value.unwrap_or(0.0)),
            );
            stream.ids.extend(tuples.ids.values());
            stream.arrivals.times.extend(tuples.times);
            stream.arrivals.batches.extend(tuples.batches);
        }
        if rows == 0 {
            return Err(input_error(input, "has no rows"));
        }
        for stream in this.streams.values_mut() {
            (stream.arrivals.has_ended, stream.are_ids_rising) = (true, stream.ids.is_sorted());
        }
        this.read_output(ctx, output, &source).await.map(|()| this)
    }

    async fn read_output(&mut self, ctx: &SessionContext, name: &str, source: &Input) -> Result<()> {
        let table = Table::resolve(ctx, name).await?;
        let schema = table.provider.schema();
        self.has = MEASURES.map(|measure| find(&schema, measure).is_some());
        self.has[3] &= source.value_type().is_some();
        if !self.has.contains(&true) {
            return Err(input_error(
                name,
                "has no column min_id, max_id or count, and no sum of the input's column value",
            ));
        } else if source.probe_type().is_some() && self.streams.len() > 1 && find(&schema, PROBE).is_none() {
            return Err(input_error(name, "has no column probe, but the input has several probes"));
        }
        let (mut batches, mut rows) = (table.rows_in_order(ctx, None).await?, 0);
        while let Some(batch) = batches.try_next().await? {
            let [numbers, least, greatest, counts] =
                ["report", "min_id", "max_id", "count"].map(|column| typed(name, &batch, column, &DataType::Int64));
            let [numbers, least, greatest, counts]: [Int64Array; 4] =
                [numbers?, least?, greatest?, counts?].map(|column| column.as_primitive::<Int64Type>().clone());
            let sums: Float64Array = typed(name, &batch, "sum", &DataType::Float64)?.as_primitive().clone();
            let seen = itertools::izip!(&numbers, &least, &greatest, &counts, &sums);
            for (row, (number, least, greatest, count, sum)) in seen.enumerate() {
                let probe = find(&schema, PROBE).filter(|_| source.probe_type().is_some());
                let stream =
                    match probe.map(|column| ScalarValue::try_from_array(batch.column(column), row)).transpose()? {
                        Some(probe) => self.streams.get_mut(&name_of(&probe)),
                        None => self.streams.values_mut().next(),
                    };
                let stream = stream
                    .ok_or_else(|| input_error(name, format!("row {}: the input has no such probe", rows + row + 1)))?;
                stream.reports.push(Seen {
                    number: number.unwrap_or(0),
                    ids: [least, greatest],
                    count: count.unwrap_or(0),
                    sum: sum.unwrap_or(0.0),
                });
            }
            rows = within_limit(name, rows + batch.num_rows())?;
        }
        self.streams.values_mut().for_each(|stream| stream.reports.sort_by_key(|seen| seen.number));
        let types = [source.value_type(), find(&schema, "sum").map(|sum| schema.field(sum).data_type().clone())];
        if types.contains(&Some(DataType::Float32)) {
            self.sum_error = SINGLE_ERROR;
        }
        let sums = self.streams.values().flat_map(|stream| &stream.reports).map(|seen| seen.sum);
        let values = self.streams.values().flat_map(|stream| &stream.values).copied();
        if let Some(places) = (0..=MAX_PLACES).find(|&places| fit_in(places, sums.clone()))
            && !fit_in(places, values)
        {
            self.rounding = 0.5 / 10f64.powi(places);
        }
        Ok(())
    }

    /// That of the longest stream, in steps.
    pub fn duration(&self) -> i64 {
        let own = |Stream { arrivals, .. }: &Stream| Some(arrivals.times.last()?.saturating_sub(arrivals.times[0]));
        self.streams.values().filter_map(own).max().unwrap_or(0)
    }

    pub fn counts_milliseconds(&self) -> bool {
        self.streams.values().all(|stream| stream.arrivals.times[0] > MILLISECONDS)
    }

    /// Lets the clock count seconds, if all timestamps are whole ones.
    pub fn coarsen(&mut self) {
        let seconds = Clock::new(&self.clock.data_type, true).unwrap_or(self.clock.clone());
        if self.streams.values().flat_map(|stream| &stream.arrivals.times).all(|time| time % seconds.stride == 0) {
            self.streams
                .values_mut()
                .flat_map(|stream| &mut stream.arrivals.times)
                .for_each(|time| *time /= seconds.stride);
            self.clock = seconds;
        }
    }

    /// `None` if the set gives this very output.
    pub fn first_mismatch(&self, semantics: Semantics, lengths: Lengths) -> Option<Mismatch> {
        self.mismatches(semantics, lengths).next()
    }

    /// Report by report. Each stream's end at the first report that only one side has.
    pub fn mismatches(&self, semantics: Semantics, lengths: Lengths) -> impl Iterator<Item = Mismatch> {
        let mut before = 0;
        self.streams.values().enumerate().flat_map(move |(number, stream)| {
            let (mut simulator, agreed) = (Simulator::new(semantics, lengths, stream.arrivals.times[0]), before);
            before += stream.reports.len();
            (0..=stream.reports.len()).filter_map(move |report| {
                let simulated = simulator.next(&stream.arrivals).map(|own| stream.measure(own.tuples, self.has));
                let is_same = match (simulated, stream.reports.get(report)) {
                    (Some(own), Some(seen)) => self.agree(&own, seen),
                    (own, seen) => own.is_none() && seen.is_none(),
                };
                (!is_same).then_some(Mismatch { agreed: agreed + report, stream: number, report, simulated })
            })
        })
    }

    fn agree(&self, a: &Seen, b: &Seen) -> bool {
        !self.differ(a, b).contains(&true)
    }

    /// For each of the [`MEASURES`].
    fn differ(&self, a: &Seen, b: &Seen) -> [bool; 4] {
        let slack = self.rounding + self.sum_error * a.sum.abs().max(b.sum.abs()).max(1.0);
        let is_close = (a.sum - b.sum).abs() <= slack || a.sum.total_cmp(&b.sum).is_eq();
        let differs = [a.ids[0] != b.ids[0], a.ids[1] != b.ids[1], a.count != b.count, !is_close];
        std::array::from_fn(|at| differs[at] && self.has[at])
    }

    /// It names no value, as a sum may be one.
    pub fn describe(&self, mismatch: &Mismatch) -> String {
        let (probe, stream) =
            self.streams.get_index(mismatch.stream).map_or(("", None), |(probe, stream)| (probe, Some(stream)));
        let report = format!(
            "report {}{}",
            mismatch.report + 1,
            if probe.is_empty() { String::new() } else { format!(" of probe {probe}") }
        );
        match (mismatch.simulated, stream.and_then(|stream| stream.reports.get(mismatch.report))) {
            (None, _) => format!("it ends before {report}"),
            (_, None) => format!("the output ends before {report}, and it goes on"),
            (Some(own), Some(seen)) => {
                let names = self.differ(&own, seen).into_iter().positions(|is| is).map(|at| MEASURES[at]).join(" and ");
                format!("{report} is the first to differ, in {names}")
            }
        }
    }

    pub fn has_same_output(&self, other: &Self) -> bool {
        self.has == other.has
            && self.streams.values().zip(other.streams.values()).all(|(a, b)| {
                a.reports.len() == b.reports.len() && a.reports.iter().zip(&b.reports).all(|(a, b)| self.agree(a, b))
            })
    }
}

impl Stream {
    fn measure(&self, tuples: Range<usize>, has: [bool; 4]) -> Seen {
        let ids = &self.ids[tuples.clone()];
        let ids = if self.are_ids_rising || !(has[0] || has[1]) {
            [ids.first(), ids.last()]
        } else {
            [ids.iter().min(), ids.iter().max()]
        };
        let sum = if has[3] { self.values[tuples.clone()].iter().sum() } else { 0.0 };
        Seen { number: 0, ids: ids.map(Option::<&i64>::copied), count: tuples.len() as i64, sum }
    }
}

/// Whether no number has more decimal places than these.
fn fit_in(places: i32, mut numbers: impl Iterator<Item = f64>) -> bool {
    let power = 10f64.powi(places);
    numbers.all(|number| (number - (number * power).round() / power).abs() <= 1e-12 * number.abs())
}

/// All null if there is no such column.
fn typed(table: &str, rows: &RecordBatch, name: &str, data_type: &DataType) -> Result<ArrayRef> {
    let column = find(rows.schema_ref(), name).map(|column| cast_with_options(rows.column(column), data_type, &STRICT));
    column
        .unwrap_or_else(|| Ok(new_null_array(data_type, rows.num_rows())))
        .map_err(|_| input_error(table, format!("{name} must be a number")))
}

fn name_of(probe: &ScalarValue) -> String {
    if probe.is_null() { String::new() } else { probe.to_string() }
}

fn within_limit(table: &str, rows: usize) -> Result<usize> {
    if rows > MAX_ROWS {
        Err(input_error(table, format!("has more than {MAX_ROWS} rows; a stretch from the start will do")))
    } else {
        Ok(rows)
    }
}
