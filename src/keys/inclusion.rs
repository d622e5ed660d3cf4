//! Finds the columns whose values are all in another.

use std::sync::Arc;

use datafusion::common::Result;

use itertools::{Itertools, iproduct};

use crate::planner::{Column, ColumnRef, Planner, Profile};

pub(super) async fn find(planner: &Planner, tables: &[Arc<Profile>]) -> Result<Vec<[ColumnRef; 2]>> {
    let columns =
        tables.iter().flat_map(|table| &table.columns).filter(|column| column.sketch.values() > 0).collect_vec();
    let candidates = iproduct!(&columns, &columns).filter(|(child, parent)| child != parent && may_hold(child, parent));
    let mut pairs = candidates.map(|(&child, &parent)| [child.clone(), parent.clone()]).collect_vec();

    let is_proven = |[child, parent]: &[ColumnRef; 2]| {
        child.sketch.is_exact() && child.sketch.overlap(&parent.sketch).shared == child.sketch.sample().len()
    };
    let doubtful = pairs.iter().filter(|pair| !is_proven(pair)).cloned().collect_vec();
    if !doubtful.is_empty() {
        let mut verdicts = planner.are_included(&doubtful).await?.into_iter();
        pairs.retain(|pair| is_proven(pair) || verdicts.next() == Some(true));
    }
    Ok(pairs)
}

/// One sampled value that the parent lacks is proof enough, as both sketches sample the same values.
fn may_hold(child: &Column, parent: &Column) -> bool {
    let in_range = child
        .sketch
        .range()
        .is_none_or(|[least, most]| parent.sketch.range().is_some_and(|[low, high]| low <= least && most <= high));
    let (own, other) = (child.sketch.sample(), parent.sketch.sample());
    let mut comparable = own
        .iter()
        .take_while(|(hash, _)| parent.sketch.is_exact() || other.last().is_some_and(|(last, _)| hash <= last));
    in_range && comparable.all(|(hash, _)| other.binary_search_by_key(hash, |&(hash, _)| hash).is_ok())
}
