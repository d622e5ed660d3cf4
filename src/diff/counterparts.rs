//! What a comparison of rows needs to know of a schema diff.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::compare::Comparison;
use super::lineage::Lineage;
use super::study::{Journal, Study};
use super::{Op, analyse, views};
use crate::Options;
use crate::lake::{FieldPath, Lake, Table};
use crate::planner::Planner;

/// A table's old and new version, of which one may be missing.
pub(crate) struct Counterpart {
    pub tables: [Option<Arc<Table>>; 2],
    pub successors: Vec<Successor>,
}

/// A column that stayed in its table.
pub(crate) struct Successor {
    pub old: FieldPath,
    pub new: FieldPath,
    /// If it was recoded, the SQL that gives the old value back.
    pub undo: Option<String>,
}

/// In order of name. The SQL calls the new table `alias`.
pub(crate) async fn counterparts(
    ctx: &SessionContext,
    old: &Lake,
    new: &Lake,
    alias: &str,
) -> Result<Vec<Counterpart>> {
    let options = Options::of(&ctx.copied_config());
    options.check()?;
    let study = Study { planner: Planner::new(ctx), options, hints: Default::default(), journal: Journal::default() };
    let analysis = analyse(Arc::new(study), old, new).await?;
    let successor = |lineage: &Lineage| {
        let Lineage { source, target, .. } = lineage;
        let is_reported = analysis.diff.operations.iter().any(|operation| {
            matches!(operation.op, Op::Recode | Op::Rename)
                && (operation.to_table.as_ref(), operation.to_column.as_ref())
                    == (Some(&target.table.name), Some(&target.name))
        });
        let can_undo =
            is_reported && !views::is_plain(lineage) && !source.path.is_repeated() && !target.path.is_repeated();
        let undo = can_undo.then(|| views::undone(lineage, alias, &[]).ok()).flatten();
        Successor { old: source.path.clone(), new: target.path.clone(), undo }
    };
    // The rows that left a table that was split are deleted from it, and inserted into the others.
    let is_pair = |table: &&Comparison| table.portion.is_none() || table.old.table.name == table.new.table.name;
    let kept = analysis.outline.kept.iter().filter(is_pair).map(|table| Counterpart {
        tables: [&table.old, &table.new].map(|version| Some(Arc::clone(&version.table))),
        successors: table.columns.successors.iter().map(successor).collect(),
    });
    let unread = |tables| Counterpart { tables, successors: Vec::new() };
    let identical =
        analysis.outline.identical.iter().map(|(old, new)| unread([old, new].map(|table| Some(Arc::clone(table)))));
    let mut all = kept.chain(identical).collect_vec();
    for (side, lake) in [old, new].into_iter().enumerate() {
        for table in &lake.tables {
            if all.iter().all(|known| known.tables[side].as_ref().is_none_or(|other| !Arc::ptr_eq(other, table))) {
                all.push(unread([0, 1].map(|own| (own == side).then(|| Arc::clone(table)))));
            }
        }
    }
    all.sort_by_cached_key(|pair| pair.tables.iter().rev().flatten().next().map(|table| table.name.clone()));
    Ok(all)
}
