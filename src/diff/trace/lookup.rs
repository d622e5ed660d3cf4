//! Looks the keys of frames up in other tables, in one pass over each table.

use std::sync::Arc;

use datafusion::common::Result;
use hashbrown::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rayon::prelude::*;

use super::frame::{Frame, Known};
use crate::diff::agreement::Link;
use crate::planner::{ColumnRef, Planner, Profile, Sample, SampleRequest};

const MAX_KEYS: usize = 1024;
const MIN_KEYS: usize = 8;
/// Where each key has many rows, fewer keys are asked for, to get about this many rows.
const EXPECTED_ROWS: f64 = 4096.0;
pub(super) const MAX_ROWS: usize = 1 << 17;
/// So many tables are read before their rows are judged and let go.
pub(super) const TABLES_AT_ONCE: usize = 8;

/// An equality between a column of a frame and one of the far table.
#[derive(Clone)]
pub(super) struct Join {
    pub near: Known,
    pub far: ColumnRef,
}

/// Asks whether any of some joins makes columns of a frame agree with columns of a far table.
pub(super) struct Inquiry {
    pub frame: Arc<Frame>,
    pub far: Arc<Profile>,
    /// Each subject with a far column to compare it to.
    pub pairs: Vec<(Known, ColumnRef)>,
    pub joins: Vec<Join>,
    /// Joins that are tried only as further columns of a key.
    pub completions: Vec<Join>,
}

/// The rows that one join reached.
pub(super) struct Found<'a> {
    pub sample: &'a Sample,
    /// The rows of the frame whose key was looked up.
    pub asked: Vec<usize>,
    /// From rows of the frame to rows of the sample.
    pub links: Vec<Link>,
}

impl Found<'_> {
    /// Those of the links that one more equality holds on.
    pub fn narrow(&self, links: &[Link], join: &Join) -> Vec<Link> {
        let (near, far) = (&join.near.cells, self.sample.cells(&join.far));
        let narrowed = links.iter().map(|Link { target, sources }| {
            let sources = sources.iter().copied().filter(|&row| far[row].hash == near[*target].hash);
            Link { target: *target, sources: sources.collect() }
        });
        narrowed.filter(|link| !link.sources.is_empty()).collect()
    }
}

impl Inquiry {
    /// One inquiry for each table in which the frame's subjects have candidates. It has no joins yet.
    pub fn about(frame: &Arc<Frame>, candidates: impl Fn(&ColumnRef) -> Vec<(Arc<Profile>, ColumnRef)>) -> Vec<Self> {
        let mut inquiries = IndexMap::new();
        for subject in &frame.subjects {
            for (far, column) in candidates(&subject.column) {
                let inquiry = inquiries.entry(far.table.address());
                let (pairs, joins, completions) = Default::default();
                let inquiry = inquiry.or_insert(Self { frame: Arc::clone(frame), far, pairs, joins, completions });
                inquiry.pairs.push((subject.clone(), column));
            }
        }
        inquiries.into_values().collect()
    }

    pub fn key_parts(&self) -> impl Iterator<Item = &Join> {
        self.joins.iter().chain(&self.completions)
    }

    /// The keys of the first rows on which each subject has a value.
    fn keys(&self, join: &Join) -> HashSet<u64> {
        let count = ((EXPECTED_ROWS / join.far.fan_out()) as usize).clamp(MIN_KEYS, MAX_KEYS);
        let subjects = self.pairs.iter().map(|(subject, _)| subject).unique_by(|subject| &subject.column);
        let keys = subjects.flat_map(|subject| {
            let filled = join
                .near
                .cells
                .iter()
                .zip(subject.cells.iter())
                .filter(|(key, value)| !key.is_null() && !value.is_null());
            filled.map(|(key, _)| key.hash).unique().take(count)
        });
        keys.collect()
    }

    /// The far columns to fetch: the values, and whatever might complete a composite key.
    fn columns<'a>(&'a self, join: &'a Join) -> impl Iterator<Item = &'a ColumnRef> {
        let partners = self.key_parts().filter(|_| join.may_be_partial()).map(|other| &other.far);
        self.pairs.iter().map(|(_, column)| column).chain([&join.far]).chain(partners)
    }
}

impl Join {
    pub fn may_be_partial(&self) -> bool {
        self.far.fan_out() > 1.0
    }

    /// Whether this could be the most varied of so many columns that tell one side's rows apart.
    pub fn may_lead_key(&self, columns: usize) -> bool {
        let rows = self.far.rows.min(self.near.column.rows);
        self.may_be_partial() && 2.0 * self.far.distinct.powi(columns as i32) >= rows as f64
    }
}

/// Follows every join of every inquiry, and collects what `judge` makes of each.
pub(super) async fn run<T: Send>(
    planner: &Planner,
    inquiries: Vec<Inquiry>,
    judge: impl Fn(&Inquiry, &Join, &Found) -> Vec<T> + Sync,
) -> Result<Vec<T>> {
    let mut by_table = IndexMap::<usize, Vec<Inquiry>>::new();
    for inquiry in inquiries.into_iter().filter(|inquiry| !inquiry.joins.is_empty()) {
        by_table.entry(inquiry.far.table.address()).or_default().push(inquiry);
    }
    let batches: Vec<Batch> =
        by_table.into_values().map(|inquiries| Batch::new(inquiries, planner.sample_rows)).collect();
    let mut results = Vec::new();
    for batches in batches.chunks(TABLES_AT_ONCE) {
        let jobs = batches.iter().map(|batch| (Arc::clone(&batch.inquiries[0].far.table), batch.requests())).collect();
        let fetch = |planner: Planner, (table, requests): (Arc<_>, Vec<_>)| async move {
            planner.sample(&table, &requests).await
        };
        for (batch, samples) in batches.iter().zip(planner.for_each(jobs, fetch).await?) {
            let joins =
                batch.inquiries.iter().flat_map(|inquiry| inquiry.joins.iter().map(move |join| (inquiry, join)));
            let judged = |(inquiry, join)| judge(inquiry, join, &batch.found(inquiry, join, &samples));
            results.par_extend(joins.collect_vec().into_par_iter().flat_map_iter(judged));
        }
    }
    Ok(results)
}

/// All that is asked of one table.
struct Batch {
    inquiries: Vec<Inquiry>,
    /// By far key. A small table is fetched whole instead, under `None`.
    lookups: IndexMap<Option<ColumnRef>, Lookup>,
}

#[derive(Default)]
struct Lookup {
    keys: HashSet<u64>,
    columns: IndexSet<ColumnRef>,
}

impl Batch {
    fn new(inquiries: Vec<Inquiry>, small: usize) -> Self {
        let mut lookups = IndexMap::<_, Lookup>::new();
        for inquiry in &inquiries {
            for join in &inquiry.joins {
                let key = (inquiry.far.rows > small as u64).then(|| join.far.clone());
                let keys = key.as_ref().map(|_| inquiry.keys(join));
                let lookup = lookups.entry(key).or_default();
                lookup.keys.extend(keys.into_iter().flatten());
                lookup.columns.extend(inquiry.columns(join).cloned());
            }
        }
        Self { inquiries, lookups }
    }

    fn requests(&self) -> Vec<SampleRequest> {
        let request = |(key, lookup): (&Option<ColumnRef>, &Lookup)| {
            let columns = lookup.columns.iter().map(|column| column.path.clone()).collect();
            SampleRequest {
                wanted: key.as_ref().map(|_| lookup.keys.iter().copied().sorted().collect()),
                ..SampleRequest::new(key.iter().map(|key| key.path.clone()).collect(), columns, MAX_ROWS)
            }
        };
        self.lookups.iter().map(request).collect()
    }

    fn found<'a>(&self, inquiry: &Inquiry, join: &Join, samples: &'a [Sample]) -> Found<'a> {
        let index = self.lookups.get_index_of(&Some(join.far.clone()));
        let (sample, keys) = (&samples[index.unwrap_or(0)], index.map(|_| inquiry.keys(join)));
        let was_asked = |key: u64| keys.as_ref().is_none_or(|keys| keys.contains(&key) && key < sample.ceiling);
        let asked = join.near.cells.iter().positions(|key| !key.is_null() && was_asked(key.hash)).collect_vec();

        let mut rows_by_key = HashMap::<u64, Vec<usize>>::new();
        sample
            .cells(&join.far)
            .iter()
            .enumerate()
            .for_each(|(row, key)| rows_by_key.entry(key.hash).or_default().push(row));
        let link =
            |&target: &usize| Some(Link { target, sources: rows_by_key.get(&join.near.cells[target].hash)?.clone() });
        // Where both sides repeat a key, a few of its rows are enough.
        let mut room = MAX_ROWS;
        let links = asked.iter().filter_map(link).take_while(|link| {
            room = room.saturating_sub(link.sources.len());
            room > 0
        });
        Found { sample, links: links.collect(), asked }
    }
}
