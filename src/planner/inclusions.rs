//! Tests many inclusions between columns, in one pass over each table.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use hashbrown::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use lakediff_udfs::value::{Text, for_each_count};
use serde::{Deserialize, Serialize};

use super::buckets::{AnyKernel, Groups, Kernel, words};
use super::claims::{Claims, numbers};
use super::{ColumnRef, Planner, values_of};

/// Brings together the columns that have a value. A child without its parent among them is not included.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Inclusions {
    /// The numbers of each input's columns.
    inputs: Vec<Vec<usize>>,
    /// For each column, the claims in which it is the child, with their parents.
    parents: Vec<Vec<(usize, usize)>>,
    claims: Claims,
}

impl Planner {
    /// For each child and parent, whether the parent has all the child's values.
    pub async fn are_included(&self, pairs: &[[ColumnRef; 2]]) -> Result<Vec<bool>> {
        let columns: IndexSet<&ColumnRef> = pairs.iter().flatten().collect();
        log::info!("reading the values of {} columns", columns.len());
        let (mut parents, mut tables) = (vec![Vec::new(); columns.len()], IndexMap::<_, Vec<usize>>::new());
        for (claim, pair) in pairs.iter().enumerate() {
            let [child, parent] = pair.each_ref().map(|column| columns.get_index_of(column).unwrap_or_default());
            parents[child].push((claim, parent));
        }
        for (number, column) in columns.iter().enumerate() {
            tables.entry(column.table.address()).or_default().push(number);
        }
        let plans = tables.values().map(|own| values_of(own.iter().map(|&number| columns[number]))?.build());
        let plans = plans.try_collect()?;
        let kernel = Inclusions { inputs: tables.into_values().collect(), parents, claims: Claims::new(pairs.len()) };
        self.test(AnyKernel::Inclusions(kernel), plans, pairs.len()).await
    }
}

impl Kernel for Inclusions {
    fn key(&self, input: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        let [mut lows, mut highs, mut columns] = [(); 3].map(|()| Vec::with_capacity(rows.num_rows()));
        for (values, &number) in rows.columns().iter().zip(&self.inputs[input]) {
            for_each_count(values, Text::Parsed, |value, _| {
                let [low, high] = value.fingerprint();
                // Sorted columns repeat a value at once, too few times for that to be counted.
                if lows.len() == columns.len() || (lows.last(), highs.last()) != (Some(&low), Some(&high)) {
                    lows.push(low);
                    highs.push(high);
                }
            })?;
            columns.resize(lows.len(), number as u64);
        }
        numbers([lows, highs, columns])
    }

    fn reduce(&self, sides: &[RecordBatch]) -> Result<RecordBatch> {
        let columns = words(&sides[0], 2);
        let mut values = Groups::of_hashes(words(&sides[0], 0), words(&sides[0], 1));
        let mut companies = HashSet::<&[u32]>::new();
        for rows in values.iter_mut() {
            rows.iter_mut().for_each(|row| *row = columns[*row as usize] as u32);
            rows.sort_unstable();
            let distinct = (1..rows.len()).fold(1, |kept, next| {
                rows[kept] = rows[next];
                kept + usize::from(rows[kept] != rows[kept - 1])
            });
            companies.insert(&rows[..distinct]);
        }

        let (mut standing, mut refuted) = (HashMap::<u32, Vec<(usize, usize)>>::new(), Vec::new());
        for company in companies {
            for &child in company {
                let parents = self.parents[child as usize].iter().copied();
                let claims = standing.entry(child);
                let claims =
                    claims.or_insert_with(|| parents.filter(|&(claim, _)| self.claims.stands(claim)).collect());
                let lacks = |(_, parent): &mut (usize, usize)| company.binary_search(&(*parent as u32)).is_err();
                refuted.extend(claims.extract_if(.., lacks).map(|(claim, _)| claim));
            }
        }
        self.claims.refute(refuted)
    }
}
