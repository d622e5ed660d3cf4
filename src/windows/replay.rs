//! Streams an input through the simulator.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ArrowPrimitiveType, Int64Array, PrimitiveBuilder, RecordBatch};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, Float64Type, Int64Type, SchemaRef};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::prelude::SessionContext;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::clock::Span;
use super::model::{Lengths, Semantics, Settings, Unit};
use super::simulator::{Arrivals, Simulator};
use super::totals::Totals;
use super::tuples::{Input, PROBE, Tuples};
use crate::output::{columns, schema};

const BATCH_ROWS: usize = 8192;

/// An engine to run on an input.
#[derive(Clone, Debug)]
pub struct Replay {
    /// A table or a path, with the columns `id` and `time`, and perhaps `batch`, `value` and `probe`.
    pub input: String,
    /// The length of a window.
    pub size: Span,
    /// The distance from one window to the next.
    pub slide: Span,
    /// That of periodic reports. By default it is one step.
    pub period: Option<Span>,
    /// All else about the engine.
    pub settings: Settings,
}

/// A [`Replay`] whose columns are known.
#[derive(Clone)]
pub struct OpenReplay {
    ctx: SessionContext,
    input: Input,
    semantics: Semantics,
    lengths: Lengths,
}

impl Replay {
    /// With no period.
    pub fn new(input: impl Into<String>, size: Span, slide: Span, settings: Settings) -> Self {
        Self { input: input.into(), size, slide, period: None, settings }
    }

    /// Checks the arguments and the columns.
    pub async fn open(&self, ctx: &SessionContext) -> Result<OpenReplay> {
        let unit = self.settings.semantics(None).unit;
        let are_numbers =
            [self.size, self.slide].into_iter().chain(self.period).all(|span| matches!(span, Span::Number(_)));
        let input = Input::open(ctx, &self.input, are_numbers && unit == Unit::Time).await?;
        let steps = |name, span| input.clock.steps(name, span, unit);
        let period = self.period.map_or(Ok(1), |period| steps("period", period))?;
        let lengths = Lengths { size: steps("size", self.size)?, slide: steps("slide", self.slide)?, period };
        let semantics =
            self.settings.semantics(self.settings.start.as_ref().map(|start| input.clock.start(start)).transpose()?);
        Ok(OpenReplay { ctx: ctx.clone(), input, semantics, lengths })
    }
}

impl OpenReplay {
    /// The columns of `replay_windows`.
    pub fn schema(&self) -> SchemaRef {
        schema([
            Vec::from_iter(self.input.probe_type().map(|data_type| Field::new(PROBE, data_type, true))),
            columns(DataType::Int64, ["report"]),
            columns(self.input.clock.data_type.clone(), ["time"]),
            columns(DataType::Int64, ["min_id", "max_id", "count"]),
            columns(self.input.sum_type(), ["sum"]),
        ])
    }

    /// One row for each report, in order. Only the tuples of open windows are held.
    pub async fn reports(self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let tuples = self.input.read(&self.ctx).await?;
        Ok(match self.input.sum_type() {
            DataType::Int64 => Run::<Int64Type>::start(self, tuples),
            DataType::Float64 => Run::<Float64Type>::start(self, tuples),
            _ => Run::<Decimal128Type>::start(self, tuples),
        })
    }
}

struct Run<P: ArrowPrimitiveType> {
    replay: OpenReplay,
    input: BoxStream<'static, Result<Tuples>>,
    /// The first tuples of the next probe.
    waiting: Option<Tuples>,
    stream: Option<Stream<P>>,
}

/// The state of one stream.
struct Stream<P: ArrowPrimitiveType> {
    probe: ScalarValue,
    simulator: Simulator,
    arrivals: Arrivals,
    totals: Totals<P::Native>,
    reports: i64,
}

impl<P: ArrowPrimitiveType> Run<P> {
    fn start(replay: OpenReplay, input: BoxStream<'static, Result<Tuples>>) -> BoxStream<'static, Result<RecordBatch>> {
        let run = Self { replay, input: input.fuse().boxed(), waiting: None, stream: None };
        stream::try_unfold(run, async |mut run| Ok(run.next().await?.map(|reports| (reports, run)))).fuse().boxed()
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            // A long gap can give reports for a long time, and the query must stay open to being cancelled.
            tokio::task::consume_budget().await;
            if let Some(reports) =
                self.stream.as_mut().map(|stream| stream.reports(&self.replay)).transpose()?.flatten()
            {
                return Ok(Some(reports));
            }
            self.stream.take_if(|stream| stream.arrivals.has_ended);
            let tuples = if self.waiting.is_some() { self.waiting.take() } else { self.input.try_next().await? };
            match (&mut self.stream, tuples) {
                (None, None) => return Ok(None),
                (None, Some(tuples)) => self.stream.insert(Stream::new(&self.replay, &tuples)).add(tuples),
                (Some(stream), Some(tuples)) if stream.probe == tuples.probe => stream.add(tuples),
                (Some(stream), other) => (stream.arrivals.has_ended, self.waiting) = (true, other),
            }
        }
    }
}

impl<P: ArrowPrimitiveType> Stream<P> {
    fn new(replay: &OpenReplay, first: &Tuples) -> Self {
        let simulator = Simulator::new(replay.semantics, replay.lengths, first.times[0]);
        Self { probe: first.probe.clone(), simulator, arrivals: Arrivals::default(), totals: Totals::new(), reports: 0 }
    }

    fn add(&mut self, tuples: Tuples) {
        let Self { arrivals, totals, simulator, .. } = self;
        // Dropping moves the rest, so it waits until that pays.
        let needless = simulator.needs(arrivals) - arrivals.dropped;
        if 2 * needless >= arrivals.times.len() {
            arrivals.times.drain(..needless);
            arrivals.batches.drain(..needless.min(arrivals.batches.len()));
            arrivals.dropped += needless;
            totals.drop_first(needless);
        }
        totals.add::<P>(&tuples);
        arrivals.times.extend(tuples.times);
        arrivals.batches.extend(tuples.batches);
    }

    /// `None` if it takes more tuples.
    fn reports(&mut self, replay: &OpenReplay) -> Result<Option<RecordBatch>> {
        let ([mut times, mut least, mut greatest, mut counts], mut sums) =
            ([(); 4].map(|()| Vec::with_capacity(BATCH_ROWS)), PrimitiveBuilder::<P>::with_capacity(BATCH_ROWS));
        while times.len() < BATCH_ROWS
            && let Some(report) = self.simulator.next(&self.arrivals)
        {
            let total = self
                .totals
                .of(report.tuples.clone())
                .ok_or_else(|| exec_datafusion_err!("the sum of a window's values is too large for its type"))?;
            times.push(report.time);
            least.push(total.ids[0]);
            greatest.push(total.ids[1]);
            counts.push(report.tuples.len() as i64);
            sums.append_option(total.sum);
        }
        let (rows, filled) =
            (times.len(), NullBuffer::new(BooleanBuffer::collect_bool(counts.len(), |row| counts[row] > 0)));
        let ids = |ids: Vec<i64>| {
            Arc::new(Int64Array::new(ids.into(), Some(filled.clone()).filter(|filled| filled.null_count() > 0)))
                as ArrayRef
        };
        let probe = replay.input.probe_type().map(|_| self.probe.to_array_of_size(rows)).transpose()?;
        let columns: [ArrayRef; _] = [
            Arc::new(Int64Array::from_iter_values(self.reports + 1..=self.reports + rows as i64)),
            replay.input.clock.times(times)?,
            ids(least),
            ids(greatest),
            Arc::new(Int64Array::from(counts)),
            Arc::new(sums.finish().with_data_type(replay.input.sum_type())),
        ];
        self.reports += rows as i64;
        Ok((rows > 0).then_some(RecordBatch::try_new(replay.schema(), probe.into_iter().chain(columns).collect())?))
    }
}
