//! Follows one column through its renames and moves.

use std::collections::{BTreeSet, HashSet};

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::Step;
use super::coverage::open_readable_tables;
use super::timeline::Timeline;
use crate::diff::{Op, Operation};
use crate::error::input_error;
use crate::lake::FieldPath;
use crate::names::nearest;

/// Tables and columns.
type Places = BTreeSet<(String, String)>;

/// Keeps the operations that led to the column, and those that came of it.
pub(super) async fn follow(ctx: &SessionContext, timeline: &Timeline, name: &str, steps: &mut [Step]) -> Result<()> {
    let (version, start) = last_seen(ctx, timeline, name).await?;
    let (earlier, later) = steps.split_at_mut(version);
    earlier.iter_mut().rev().fold(start.clone(), |places, step| cross(&places, &mut step.diff.operations, true));
    later.iter_mut().fold(start, |places, step| cross(&places, &mut step.diff.operations, false));
    Ok(())
}

/// A name can pass from one column to another. It stands for the last that had it.
async fn last_seen(ctx: &SessionContext, timeline: &Timeline, name: &str) -> Result<(usize, Places)> {
    let mut known = HashSet::new();
    for version in (0..timeline.labels.len()).rev() {
        let lake = open_readable_tables(ctx, timeline.listing(version).await?).await?;
        let columns = lake.tables.iter().flat_map(|table| {
            FieldPath::leaves(&table.provider.schema())
                .into_iter()
                .map(|(path, _)| (table.name.clone(), path.to_string()))
        });
        let columns = columns.collect_vec();
        let called = |is_same: fn(&str, &str) -> bool| -> Places {
            let is_called = |(table, column): &&(String, String)| {
                let is_in = |path: &str| {
                    let outer = path.match_indices(['.', '[']).map(|(end, _)| &path[..end]);
                    outer.chain([path]).any(|own| is_same(own, name) && own != table)
                };
                is_same(column, name) || is_in(column) || is_in(&format!("{table}.{column}"))
            };
            columns.iter().filter(is_called).cloned().collect()
        };
        if let Some(found) =
            [called(str::eq), called(str::eq_ignore_ascii_case)].into_iter().find(|found| !found.is_empty())
        {
            return Ok((version, found));
        }
        known.extend(columns.iter().map(|(table, column)| format!("{table}.{column}")));
    }
    let cause =
        format!("no version has a column {name}; the nearest are {}", nearest(name, known.into_iter().sorted()));
    Err(input_error(&timeline.home.lake, cause))
}

/// Where the columns are on the other side of a step, of whose operations it keeps those that concern them.
fn cross(places: &Places, operations: &mut Vec<Operation>, backwards: bool) -> Places {
    let (mut beyond, mut concerned) = (Places::new(), HashSet::new());
    for (table, column) in places {
        let ends = operations.iter().enumerate().map(|(number, operation)| {
            let Operation { from_table, from_column, to_table, to_column, op, .. } = operation;
            let (from, to) = ((from_table, from_column), (to_table, to_column));
            if backwards { (number, *op, to, from) } else { (number, *op, from, to) }
        });
        let ends = ends.filter(|(_, _, near, _)| near.0.as_ref() == Some(table)).collect_vec();
        let mut stays = true;
        for &(number, op, _, far) in ends.iter().filter(|(_, _, near, _)| near.1.as_ref() == Some(column)) {
            concerned.insert(number);
            beyond.extend(far.0.clone().zip(far.1.clone()));
            stays &= op == Op::Copy && !backwards;
        }
        for &(number, _, _, far) in
            ends.iter().filter(|(_, _, near, _)| near.1.is_none()).filter(|_| stays).collect_vec()
        {
            concerned.insert(number);
            beyond.extend(far.0.clone().map(|table| (table, column.clone())));
            stays = false;
        }
        beyond.extend(stays.then(|| (table.clone(), column.clone())));
    }
    let mut numbers = 0..;
    operations.retain(|_| numbers.next().is_some_and(|number| concerned.contains(&number)));
    beyond
}
