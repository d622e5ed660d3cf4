//! Reads and checks the input of a stream engine.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{cast, cast_with_options, partition};
use datafusion::arrow::datatypes::{DataType, Int64Type, Schema, TimeUnit};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::prelude::SessionContext;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::clock::{Clock, MAX_TIME, STRICT};
use crate::error::input_error;
use crate::lake::Table;
use crate::names;

/// The column that says which of several streams a row is of.
pub(super) const PROBE: &str = "probe";

#[derive(Clone)]
pub(super) struct Input {
    name: String,
    table: Arc<Table>,
    /// The numbers of the columns `id`, `time`, `batch`, `value` and `probe`.
    columns: [Option<usize>; 5],
    pub clock: Clock,
}

/// Some consecutive tuples of one stream.
pub(super) struct Tuples {
    pub probe: ScalarValue,
    pub ids: Int64Array,
    pub times: Vec<i64>,
    /// They count up with each batch. Empty if there is no such column.
    pub batches: Vec<u64>,
    pub values: ArrayRef,
}

/// What the rows so far have shown.
#[derive(Default)]
struct Progress {
    rows: usize,
    /// The last row's probe, time and batch.
    last: Option<(ScalarValue, i64, ScalarValue)>,
    batches: u64,
    ended_probes: Vec<ScalarValue>,
}

pub(super) fn find(schema: &Schema, name: &str) -> Option<usize> {
    names::find(name, schema.fields().iter().map(|field| field.name())).first().copied()
}

/// The row, from 1, that keeps a column of text from being numbers or times.
async fn first_stray(ctx: &SessionContext, table: &Table, column: usize, may_be_time: bool) -> Result<Option<usize>> {
    let (mut batches, mut before) = (table.rows_in_order(ctx, Some(vec![column])).await?, 0);
    while let Some(batch) = batches.try_next().await?.filter(|batch| batch.column(0).data_type().is_string()) {
        let text = batch.column(0);
        let [numbers, times] =
            [DataType::Float64, DataType::Timestamp(TimeUnit::Second, None)].map(|own| cast(text, &own));
        let (numbers, times) = (numbers?, times?);
        let is_stray =
            |&row: &usize| text.is_valid(row) && numbers.is_null(row) && !(may_be_time && times.is_valid(row));
        if let Some(row) = (0..text.len()).find(is_stray) {
            return Ok(Some(before + row + 1));
        }
        before += text.len();
    }
    Ok(None)
}

impl Input {
    pub async fn open(ctx: &SessionContext, name: &str, counts_seconds: bool) -> Result<Self> {
        let table = Table::resolve(ctx, name).await?;
        let schema = table.provider.schema();
        let required = |column: &str| {
            let known = schema.fields().iter().map(|field| field.name());
            find(&schema, column).ok_or_else(|| input_error(name, format!("has {}", names::no_column(column, known))))
        };
        let [id, time] = [required("id")?, required("time")?];
        let columns = [Some(id), Some(time), find(&schema, "batch"), find(&schema, "value"), find(&schema, PROBE)];
        let clock = Clock::new(schema.field(time).data_type(), counts_seconds);
        let is_number =
            |column: &usize| matches!(schema.field(*column).data_type(), own if own.is_numeric() || own.is_null());
        let (column, rule) = match (
            clock,
            [("id", Some(id)), ("value", columns[3])].into_iter().find(|(_, own)| !own.iter().all(is_number)),
        ) {
            (_, Some((name, Some(column)))) => (column, format!("{name} must be a number")),
            (Some(clock), _) => return Ok(Self { name: name.to_owned(), table, columns, clock }),
            (None, _) => (time, "time must be an integer or a timestamp".to_owned()),
        };
        Err(input_error(
            name,
            match first_stray(ctx, &table, column, column == time).await? {
                Some(row) => format!("row {row}: {rule}"),
                None => format!("{rule}, but is {}", schema.field(column).data_type()),
            },
        ))
    }

    fn type_of(&self, column: usize) -> Option<DataType> {
        Some(self.table.provider.schema().field(self.columns[column]?).data_type().clone())
    }

    pub fn value_type(&self) -> Option<DataType> {
        self.type_of(3)
    }

    pub fn probe_type(&self) -> Option<DataType> {
        self.type_of(4)
    }

    pub fn sum_type(&self) -> DataType {
        match self.value_type() {
            Some(DataType::Decimal128(_, scale)) => DataType::Decimal128(38, scale),
            Some(own) if !own.is_integer() && !own.is_null() => DataType::Float64,
            _ => DataType::Int64,
        }
    }

    pub async fn read(&self, ctx: &SessionContext) -> Result<BoxStream<'static, Result<Tuples>>> {
        let (this, mut progress) = (self.clone(), Progress::default());
        let rows = self.table.rows_in_order(ctx, Some(self.columns.iter().flatten().copied().collect())).await?;
        let mut streams = move |rows: RecordBatch| {
            let probes = this.columns[4].map(|_| partition(&rows.columns()[rows.num_columns() - 1..])).transpose()?;
            let ranges = probes.map_or_else(|| std::iter::once(0..rows.num_rows()).collect(), |probes| probes.ranges());
            let tuples = ranges
                .into_iter()
                .filter(|range| !range.is_empty())
                .map(|range| this.tuples(&rows.slice(range.start, range.len()), &mut progress));
            Ok::<_, DataFusionError>(stream::iter(tuples.collect_vec()))
        };
        Ok(rows.map(move |rows| streams(rows?)).try_flatten().boxed())
    }

    fn tuples(&self, rows: &RecordBatch, progress: &mut Progress) -> Result<Tuples> {
        let mut columns = rows.columns().iter();
        let [ids, times, batches, values, probes] = self.columns.map(|column| column.and_then(|_| columns.next()));
        let (before, length) = (progress.rows, rows.num_rows());
        let failure = |row: usize, cause: &str| input_error(&self.name, format!("row {}: {cause}", before + row + 1));
        let whole = |name: &str, column: Option<&ArrayRef>, via: &DataType| -> Result<Int64Array> {
            let column = column.cloned().unwrap_or_else(|| new_null_array(via, length));
            let whole = cast(&cast(&column, via)?, &DataType::Int64)?;
            let is_exact =
                column.data_type().is_integer() || column.data_type().is_temporal() || column.data_type().is_null();
            let rounded = (!is_exact).then(|| distinct(&cast(&whole, column.data_type())?, &column)).transpose()?;
            let null = whole.nulls().and_then(|nulls| nulls.iter().position(|is_valid| !is_valid));
            match rounded.and_then(|rounded| rounded.values().set_indices().next()).into_iter().chain(null).min() {
                Some(row) => Err(failure(row, &format!("{name} is missing, or is no whole number"))),
                None => Ok(whole.as_primitive::<Int64Type>().clone()),
            }
        };
        let (ids, mut times) =
            (whole("id", ids, &DataType::Int64)?, whole("time", times, &self.clock.data_type)?.values().to_vec());
        if self.clock.stride > 1 {
            if let Some(row) = times.iter().position(|time| time % self.clock.stride != 0) {
                return Err(failure(row, "time has a fraction of a second, so size and slide need a unit, as in 5s"));
            }
            times.iter_mut().for_each(|time| *time /= self.clock.stride);
        }

        let at = |column: Option<&ArrayRef>, row| {
            column.map_or(Ok(ScalarValue::Null), |column| ScalarValue::try_from_array(column, row))
        };
        let (probe, last) = (at(probes, 0)?, progress.last.take());
        progress.ended_probes.extend(last.iter().map(|(own, ..)| own.clone()).filter(|own| *own != probe));
        let last = last.filter(|(own, ..)| *own == probe);
        let backwards = times.array_windows().position(|[earlier, later]| later < earlier).map(|row| row + 1);
        if last.is_none() && progress.ended_probes.contains(&probe) {
            return Err(failure(0, "the rows of one probe must stand together"));
        } else if let Some(row) = last.as_ref().filter(|(_, time, _)| times[0] < *time).map(|_| 0).or(backwards) {
            return Err(failure(row, "time runs backwards; the rows must be in the order in which they arrived"));
        } else if let Some(row) = [0, length - 1].into_iter().find(|&row| times[row].unsigned_abs() > MAX_TIME as u64) {
            return Err(failure(row, "time is too far from zero"));
        }
        let mut numbers = Vec::new();
        if let Some(column) = batches {
            let goes_on = last.is_some_and(|(.., batch)| at(batches, 0).is_ok_and(|own| own == batch));
            progress.batches -= u64::from(goes_on);
            for range in partition(&[Arc::clone(column)])?.ranges() {
                progress.batches += 1;
                numbers.resize(range.end, progress.batches);
            }
        }
        (progress.rows, progress.last) =
            (before + length, Some((probe.clone(), times[length - 1], at(batches, length - 1)?)));
        let values = values.map_or(Ok(new_null_array(&self.sum_type(), length)), |values| {
            cast_with_options(values, &self.sum_type(), &STRICT)
        });
        Ok(Tuples {
            probe,
            ids,
            times,
            batches: numbers,
            values: values.map_err(|cause| input_error(&self.name, format!("value: {cause}")))?,
        })
    }
}
