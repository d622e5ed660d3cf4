//! Finds a table whose rows were shared out among several, or several whose rows were put together.

use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;

use super::compare::{self, Comparison};
use super::lineage::Lineage;
use super::predicate::Predicate;
use super::study::Study;
use super::{Op, Outline, tables};
use crate::planner::Profile;

/// The share of the whole's rows that its parts must have between them. More would be overlap.
const TOTAL: std::ops::RangeInclusive<f64> = 0.75..=1.15;
/// A table that has this share of the rows is the whole, not a part.
const NEARLY_ALL: f64 = 0.97;
const SAME_COLUMNS: f64 = 0.6;
const MIN_STRENGTH: f64 = 0.7;

/// Marks the comparison of a whole with one of its parts.
pub(super) struct Portion {
    pub op: Op,
    /// Picks the part's rows in the whole.
    pub condition: Option<Predicate>,
}

pub(super) async fn regroup(study: &Arc<Study>, outline: &mut Outline) -> Result<()> {
    // The side of the wholes: 0 for the old lake, and 1 for the new.
    for (side, op) in [Op::Split, Op::Merge].into_iter().enumerate() {
        let ends = |table: &Comparison| [Arc::clone(&table.old), Arc::clone(&table.new)];
        let shrunk = outline.kept.iter().filter(|table| table.portion.is_none() && table.coverage[side] < NEARLY_ALL);
        let mut wholes =
            shrunk.map(|table| (ends(table)[side].clone(), Some(ends(table)[1 - side].clone()))).collect_vec();
        wholes.extend([&outline.dropped, &outline.added][side].iter().map(|table| (Arc::clone(table), None)));

        for (whole, heir) in wholes {
            let loose =
                [&outline.added, &outline.dropped][side].iter().filter(|part| may_be_part(part, &whole)).cloned();
            let pairs = heir
                .into_iter()
                .chain(loose)
                .map(|part| if side == 0 { (whole.clone(), part) } else { (part, whole.clone()) });
            let pairs =
                pairs.filter(|(old, new)| study.hints.allows_tables(&old.table.name, &new.table.name)).collect_vec();
            if pairs.len() < 2 {
                continue;
            }
            let compare = |_, (old, new)| compare::tables(Arc::clone(study), old, new, None);
            let mut parts = study.planner.for_each(pairs, compare).await?;
            parts.retain(|part| is_part(part, side));
            let keeps_heir = outline.kept.iter().all(|kept| {
                !Arc::ptr_eq(&ends(kept)[side], &whole)
                    || parts.iter().any(|part| Arc::ptr_eq(&ends(part)[1 - side], &ends(kept)[1 - side]))
            });
            if parts.len() >= 2 && keeps_heir && TOTAL.contains(&parts.iter().map(|part| part.coverage[side]).sum()) {
                outline.kept.retain(|table| !Arc::ptr_eq(&ends(table)[side], &whole));
                for part in parts {
                    let portion = Some(Portion { op, condition: condition(&part, side) });
                    outline.keep(Comparison { portion, ..part });
                }
            }
        }
    }
    Ok(())
}

/// It has the whole's columns, and the values of the most varied of them.
fn may_be_part(part: &Profile, whole: &Profile) -> bool {
    let namesakes = part.columns.iter().filter_map(|own| Some((own, whole.column(&own.name)?)));
    let has_values = namesakes.max_by(|a, b| a.1.distinct.total_cmp(&b.1.distinct)).is_some_and(|(own, other)| {
        let overlap = own.sketch.overlap(&other.sketch);
        4 * overlap.shared >= overlap.left
    });
    has_values && tables::shared_names(part, whole).min(tables::shared_names(whole, part)) >= SAME_COLUMNS
}

fn is_part(part: &Comparison, side: usize) -> bool {
    let measured =
        part.columns.successors.iter().filter(|lineage| lineage.fit().is_some()).map(Lineage::strength).collect_vec();
    part.shared_rows > 0
        && part.coverage[side] < NEARLY_ALL
        && measured.iter().sum::<f64>() >= MIN_STRENGTH * measured.len() as f64
}

fn condition(part: &Comparison, side: usize) -> Option<Predicate> {
    let rows = part.rows.as_ref()?;
    let (whole, sample) = [(&part.old, &rows.old), (&part.new, &rows.new)][side];
    let mut picked = vec![false; rows.comparable()[side]];
    rows.links.iter().for_each(|link| picked[[link.sources[0], link.target][side]] = true);
    let features = whole.columns.iter().map(|column| (column, sample.cells(column)[..picked.len()].iter().collect()));
    Predicate::learn(&features.collect_vec(), &picked).map(|(condition, _)| condition)
}
