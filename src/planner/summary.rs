//! The pass that sketches a table's columns and samples its rows.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::sum::sum;
use datafusion::functions_nested::length::array_length;
use datafusion::logical_expr::cast;
use futures::future::try_join;
use itertools::Itertools;
use lakediff_udfs::sketch::Sketch;

use super::sampler::{self, Rows};
use super::{Column, Planner, Profile, Sample, SampleRequest, leaf};
use crate::lake::archive::Memo;
use crate::lake::{FieldPath, Table, Twins};

type Leaves = Vec<(FieldPath, DataType)>;
/// The rows and leaves of a [`Summary`], as the cache has them.
type Sketches = (u64, Vec<(u64, Vec<u8>)>);
pub(crate) type Profiled = (Arc<Profile>, Vec<Sample>);

/// What the pass has shown of some of a table's files.
#[derive(Clone)]
struct Summary {
    rows: u64,
    samples: Vec<Rows>,
    /// Each leaf's rows or items, and its sketch.
    leaves: Vec<(u64, Sketch)>,
}

impl Planner {
    pub async fn profile_all(&self, tables: &[Arc<Table>]) -> Result<Vec<Arc<Profile>>> {
        self.for_each(tables.to_vec(), |planner, table| async move { Ok(planner.profile(&table, &[]).await?.0) }).await
    }

    /// Sketches every column of a table, and takes the samples in the same pass.
    pub async fn profile(&self, table: &Arc<Table>, requests: &[SampleRequest]) -> Result<Profiled> {
        self.profile_leaves(table, FieldPath::leaves(&table.provider.schema()), requests).await
    }

    pub async fn profile_leaves(
        &self,
        table: &Arc<Table>,
        leaves: Leaves,
        requests: &[SampleRequest],
    ) -> Result<Profiled> {
        Ok(self.summarize(table, &leaves, requests).await?.describe(table, leaves, requests))
    }

    /// The same as [`profile`](Self::profile) for each version, but the files that both have are read once.
    pub async fn profile_both(
        &self,
        tables: [&Arc<Table>; 2],
        requests: [&[SampleRequest]; 2],
    ) -> Result<[Profiled; 2]> {
        let Some(Twins { shared, rests }) = Twins::of(tables[0], tables[1]) else {
            let [old, new] = [0, 1].map(|side| self.profile(tables[side], requests[side]));
            let (old, new) = futures::join!(old, new);
            return Ok([old?, new?]);
        };
        let (leaves, requests) = (FieldPath::leaves(&shared.provider.schema()), requests[0]);
        let shared = self.summarize(&shared, &leaves, requests).await?;
        let [old, new] = [0, 1].map(|side| self.complete(shared.clone(), rests[side].as_ref(), &leaves, requests));
        let (old, new) = try_join(old, new).await?;
        Ok([old.describe(tables[0], leaves.clone(), requests), new.describe(tables[1], leaves, requests)])
    }

    /// Takes all the samples in one pass, which reads only the columns that they name.
    pub async fn sample(&self, table: &Table, requests: &[SampleRequest]) -> Result<Vec<Sample>> {
        let samples = self.summarize(table, &Vec::new(), requests).await?.samples;
        Ok(samples.into_iter().zip(requests).map(|(rows, request)| rows.into_sample(request)).collect())
    }

    async fn complete(
        &self,
        mut summary: Summary,
        rest: Option<&Table>,
        leaves: &Leaves,
        requests: &[SampleRequest],
    ) -> Result<Summary> {
        if let Some(rest) = rest {
            summary.add(self.summarize(rest, leaves, requests).await?, requests);
        }
        Ok(summary)
    }

    /// With a cache, what it has of these very files is not worked out again.
    async fn summarize(&self, table: &Table, leaves: &Leaves, requests: &[SampleRequest]) -> Result<Summary> {
        let memo = Memo::of(&self.ctx).zip(table.fingerprint());
        let Some((memo, subject)) = memo else {
            return self.measure(table, leaves, requests).await;
        };
        let name = |question: &dyn Debug| memo.about(subject, &format!("{} {question:?}", self.sketch.name()));
        let (of_leaves, of_samples) = (name(leaves), name(&requests));
        let sketches: Option<Sketches> = memo.recall(&of_leaves).await;
        let samples = if requests.is_empty() { Some(Vec::new()) } else { memo.recall(&of_samples).await };
        let samples = match (samples, &sketches) {
            (Some(samples), Some(_)) => samples,
            (None, Some(_)) => {
                let samples = self.measure(table, &Vec::new(), requests).await?.samples;
                memo.keep(&of_samples, &samples).await?;
                samples
            }
            (_, None) => {
                let summary = self.measure(table, leaves, requests).await?;
                let sketches =
                    summary.leaves.iter().map(|(rows, sketch)| sketch.to_bytes().map(|bytes| (*rows, bytes)));
                let sketches: Vec<_> = sketches.try_collect()?;
                memo.keep(&of_leaves, &(summary.rows, sketches)).await?;
                memo.keep(&of_samples, &summary.samples).await?;
                return Ok(summary);
            }
        };
        let (rows, sketches) = sketches.unwrap_or_default();
        let leaves = sketches.iter().map(|(rows, bytes)| Ok((*rows, Sketch::from_bytes(bytes)?)));
        Ok(Summary { rows, samples, leaves: leaves.collect::<Result<_>>()? })
    }

    async fn measure(&self, table: &Table, leaves: &Leaves, requests: &[SampleRequest]) -> Result<Summary> {
        log::info!("{} {}", if leaves.is_empty() { "checking rows of" } else { "profiling" }, table.name);
        let about_leaves = leaves.iter().flat_map(|(path, _)| {
            let items = path.is_repeated().then(|| sum(cast(array_length(leaf::values_at(path)), DataType::Int64)));
            items.into_iter().chain([self.sketch.call(vec![leaf::values_at(path)])])
        });
        let aggregates = [count_all()].into_iter().chain(requests.iter().map(sampler::aggregate)).chain(about_leaves);
        let mut results = self.aggregate_table(table, aggregates.collect()).await?;

        let rows = results.count()?;
        let samples = requests.iter().map(|_| Rows::decode(results.bytes()?)).try_collect()?;
        let leaves = leaves.iter().map(|(path, _)| {
            Ok((if path.is_repeated() { results.count()? } else { rows }, Sketch::from_bytes(results.bytes()?)?))
        });
        Ok(Summary { rows, samples, leaves: leaves.collect::<Result<_>>()? })
    }
}

impl Summary {
    fn add(&mut self, more: Self, requests: &[SampleRequest]) {
        self.rows += more.rows;
        for ((sample, more), request) in self.samples.iter_mut().zip(more.samples).zip(requests) {
            sample.add(more, request.max_rows);
        }
        for ((rows, sketch), (more_rows, more)) in self.leaves.iter_mut().zip(more.leaves) {
            (*rows, *sketch) = (*rows + more_rows, sketch.brief_union(&more));
        }
    }

    fn describe(self, table: &Arc<Table>, leaves: Leaves, requests: &[SampleRequest]) -> Profiled {
        let columns = leaves.into_iter().zip(self.leaves).enumerate();
        let columns = columns.map(|(position, ((path, data_type), (rows, sketch)))| {
            Column::new(Arc::clone(table), position, path, data_type, rows, sketch)
        });
        let samples = self.samples.into_iter().zip(requests).map(|(rows, request)| rows.into_sample(request));
        (Arc::new(Profile { table: Arc::clone(table), rows: self.rows, columns: columns.collect() }), samples.collect())
    }
}
