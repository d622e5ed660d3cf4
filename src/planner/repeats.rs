//! Exact questions about the rows that share a key.
//!
//! Rows that repeat a key agree in its most varied column. So one pass by that column serves all the
//! keys that have it, and only the short runs of equal values are looked into.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use lakediff_udfs::value::Text;
use serde::{Deserialize, Serialize};

use super::buckets::{AnyKernel, Groups, Kernel, words};
use super::claims::{Claims, numbers};
use super::{ColumnRef, Planner, cell, values_of};

/// The rows of one value must fit in memory, so more columns lead until a value has about so few.
const MAX_RUN_ROWS: f64 = 4096.0;

/// Claims that no two rows are equal in some columns.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Repeats {
    /// How many columns, from the first, all the keys have.
    leads: usize,
    /// Each key's other columns, counted from the end of those. They are in order, and equally many.
    keys: Vec<Vec<usize>>,
    claims: Claims,
}

/// Claims that rows which are equal in all columns but the last are equal in that too.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Varies(Claims);

impl Planner {
    /// Those of the keys that no two rows share. They must be of one table, and of one width.
    pub async fn without_repeats(&self, keys: &[Vec<ColumnRef>]) -> Result<Vec<Vec<ColumnRef>>> {
        let mut by_leads = IndexMap::<Vec<ColumnRef>, Vec<(usize, Vec<ColumnRef>)>>::new();
        for (position, key) in keys.iter().enumerate() {
            let mut most_varied_first = key.iter().cloned().sorted_by(|a, b| b.distinct.total_cmp(&a.distinct));
            let mut run_rows = key[0].rows as f64;
            let leads = most_varied_first.by_ref().take_while_inclusive(|column| {
                run_rows /= column.distinct;
                run_rows > MAX_RUN_ROWS
            });
            by_leads.entry(leads.collect()).or_default().push((position, most_varied_first.collect()));
        }
        let mut unique = Vec::new();
        for (leads, rests) in by_leads {
            let mut others = IndexSet::new();
            let numbered = rests.into_iter().map(|(position, rest)| {
                (rest.into_iter().map(|column| others.insert_full(column).0).collect_vec(), position)
            });
            let (rests, positions): (Vec<_>, Vec<_>) = numbered.sorted().unzip();
            let plan = values_of(leads.iter().chain(&others))?.build()?;
            let kernel = Repeats { leads: leads.len(), keys: rests, claims: Claims::new(positions.len()) };
            let holds = self.test(AnyKernel::Repeats(kernel), vec![plan], positions.len()).await?;
            unique.extend(positions.into_iter().zip(holds).filter_map(|(position, holds)| holds.then_some(position)));
        }
        Ok(unique.into_iter().sorted().map(|position| keys[position].clone()).collect())
    }

    /// Whether any two rows with the same key differ in this column. Null differs from a value.
    pub async fn varies_within(&self, key: &[ColumnRef], column: &ColumnRef) -> Result<bool> {
        let plan = values_of(key.iter().chain([column]))?;
        // A row with a null in its key joins nothing.
        let filled = plan.schema().columns().into_iter().take(key.len()).map(|column| Expr::from(column).is_not_null());
        let plan: LogicalPlan =
            filled.collect_vec().into_iter().try_fold(plan, |plan, filled| plan.filter(filled))?.build()?;
        Ok(self.test(AnyKernel::Varies(Varies(Claims::new(1))), vec![plan], 1).await? == [false])
    }
}

/// The fingerprint of the first columns, and a hash of each of the others.
fn hashed(rows: &RecordBatch, leads: usize) -> Result<RecordBatch> {
    let (leads, others) = rows.columns().split_at(leads);
    let others: Vec<_> = others.iter().map(cell::hashes).try_collect()?;
    let leads = leads.iter().map(|column| cell::fingerprints(column, Text::Parsed));
    numbers(cell::joint_fingerprints(leads, rows.num_rows())?.into_iter().chain(others))
}

impl Kernel for Repeats {
    fn key(&self, _input: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        hashed(rows, self.leads)
    }

    fn reduce(&self, sides: &[RecordBatch]) -> Result<RecordBatch> {
        let others = (2..sides[0].num_columns()).map(|column| words(&sides[0], column)).collect_vec();
        let standing = self.keys.iter().enumerate().filter(|&(claim, _)| self.claims.stands(claim));
        let mut trials = standing.map(|(claim, columns)| Trial { claim, columns, is_repeated: false }).collect_vec();
        let mut refuted = Vec::new();
        for run in Groups::of_hashes(words(&sides[0], 0), words(&sides[0], 1)).iter_mut().filter(|run| run.len() > 1) {
            if !trials.is_empty() && find_repeats(&others, run, &mut trials, 0) {
                refuted.extend(trials.extract_if(.., |trial| trial.is_repeated).map(|trial| trial.claim));
            }
        }
        self.claims.refute(refuted)
    }
}

struct Trial<'a> {
    claim: usize,
    columns: &'a [usize],
    is_repeated: bool,
}

/// The `rows` agree in the first `depth` columns, which all the `trials` share. Says whether any trial failed.
fn find_repeats(hashes: &[&[u64]], rows: &mut [u32], trials: &mut [Trial], depth: usize) -> bool {
    if depth == trials[0].columns.len() {
        trials.iter_mut().for_each(|trial| trial.is_repeated = true);
        return true;
    }
    let mut has_found = false;
    for trials in trials.chunk_by_mut(|a, b| a.columns[depth] == b.columns[depth]) {
        let hash = |row: &u32| hashes[trials[0].columns[depth]][*row as usize];
        rows.sort_unstable_by_key(hash);
        let column = hashes[trials[0].columns[depth]];
        for run in rows.chunk_by_mut(|&a, &b| column[a as usize] == column[b as usize]).filter(|run| run.len() > 1) {
            has_found |= find_repeats(hashes, run, trials, depth + 1);
        }
    }
    has_found
}

impl Kernel for Varies {
    fn key(&self, _input: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        hashed(rows, rows.num_columns() - 1)
    }

    fn reduce(&self, sides: &[RecordBatch]) -> Result<RecordBatch> {
        let [low, high, values] = [0, 1, 2].map(|column| words(&sides[0], column));
        let varies = |run: &mut [u32]| !run.iter().map(|&row| values[row as usize]).all_equal();
        self.0.refute(Groups::of_hashes(low, high).iter_mut().any(varies).then_some(0))
    }
}
