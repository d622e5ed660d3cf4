//! Finds what sets the rows that a move or copy reached apart from those that it did not.

use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;
use lakediff_udfs::sketch::{DomainClass, Kind};

use super::Scene;
use super::frame::{Direction, Frame, Known};
use super::lookup::{self, Found, Inquiry, Join};
use crate::diff::Outline;
use crate::diff::agreement::Agreement;
use crate::diff::compare::Comparison;
use crate::diff::lineage::{Lineage, Route, Support};
use crate::diff::predicate::{self, Feature, Predicate};
use crate::planner::{Cell, ColumnRef, Profile, Sample};

/// Fewer rows than this that were left out are noise.
const MIN_LEFT_OUT: f64 = 0.03;
const MAX_FAR_FEATURES: usize = 24;

/// A lineage, seen from the one of its two tables that both lakes have.
struct Question<'a> {
    index: usize,
    table: &'a Comparison,
    frame: Arc<Frame>,
    /// The lineage's ends on the side of the frame and on the far side.
    own: Known,
    far: ColumnRef,
}

pub(super) async fn add(scene: &Scene<'_>, outline: &Outline, lineages: &mut [Lineage]) -> Result<()> {
    let asked = lineages.iter().enumerate().filter_map(|(index, lineage)| ask(scene, outline, index, lineage));
    let (questions, inquiries): (Vec<_>, Vec<_>) = asked.unzip();
    let judge =
        |inquiry: &Inquiry, _: &Join, found: &Found| {
            let question = questions.iter().find(|question| Arc::ptr_eq(&question.frame, &inquiry.frame));
            Vec::from_iter(question.and_then(|question| {
                Some((question.index, question.answer(&lineages[question.index], inquiry, found)?))
            }))
        };
    for (index, (condition, agreement)) in lookup::run(&scene.study.planner, inquiries, judge).await? {
        lineages[index].condition = Some(condition);
        if let Support::Rows(fit) = &mut lineages[index].support {
            fit.agreement = agreement;
        }
    }
    Ok(())
}

fn ask<'a>(scene: &Scene, outline: &'a Outline, index: usize, lineage: &Lineage) -> Option<(Question<'a>, Inquiry)> {
    let Lineage { source, target, .. } = lineage;
    let is_emptier = target.null_share() > source.null_share() + MIN_LEFT_OUT || lineage.filler.is_some();
    let is_from_children = lineage.join.iter().all(|[left, _]| !left.is_unique());
    let is_smaller = (target.sketch.values() as f64) < (1.0 - MIN_LEFT_OUT) * source.sketch.values() as f64;
    let (table, direction, own, far) = match outline.kept.iter().find(|table| table.new.has(target)) {
        Some(table) if is_emptier || is_from_children => (table, Direction::ToSource, target, source),
        None if is_emptier || is_smaller => {
            (outline.kept.iter().find(|table| table.old.has(source))?, Direction::ToTarget, source, target)
        }
        _ => return None,
    };
    let rows = table.rows.as_ref().filter(|_| lineage.route == Route::Direct && lineage.fit().is_some())?;
    let (near_table, sample, far_tables) = match direction {
        Direction::ToSource => (&table.new, &rows.new, &scene.old_tables),
        Direction::ToTarget => (&table.old, &rows.old, &scene.new_tables),
    };
    let far_table = far_tables.iter().find(|table| table.has(far))?;
    let in_version = |table: &Profile, column: &ColumnRef| {
        [Some(column), scene.predecessors.get(column), scene.successors.get(column)]
            .into_iter()
            .flatten()
            .find(|column| table.has(column))
            .cloned()
    };
    let join = |[left, right]: &[ColumnRef; 2]| {
        let (near, far) = if direction == Direction::ToSource { (right, left) } else { (left, right) };
        Some(Join { near: Known::new(&in_version(near_table, near)?, sample), far: in_version(far_table, far)? })
    };
    let mut joins = lineage.join.iter().map(join).collect::<Option<Vec<_>>>()?;
    joins.sort_by(|a, b| b.far.distinct.total_cmp(&a.far.distinct));
    let (first, completions) = joins.split_first()?;

    // With the key as the subject, rows are looked up whether or not they have a value.
    let features = far_table
        .columns
        .iter()
        .filter(|column| direction == Direction::ToSource && is_feature(column) && *column != far);
    let pairs =
        [far].into_iter().chain(features.take(MAX_FAR_FEATURES)).map(|column| (first.near.clone(), column.clone()));
    let frame = Arc::new(Frame::of_sample(near_table, sample, &[]));
    let inquiry = Inquiry {
        frame: Arc::clone(&frame),
        far: Arc::clone(far_table),
        pairs: pairs.collect(),
        joins: vec![first.clone()],
        completions: completions.to_vec(),
    };
    Some((Question { index, table, frame, own: Known::new(own, sample), far: far.clone() }, inquiry))
}

/// Free text would cost the most to read, and picks no rows.
fn is_feature(column: &ColumnRef) -> bool {
    !column.path.is_repeated()
        && (column.kind != Some(Kind::Text)
            || matches!(column.class, DomainClass::Categorical | DomainClass::Dichotomous))
}

/// A row of the frame that the values could have reached or left, with a row that it joins.
struct Example {
    near: usize,
    far: Option<usize>,
    is_reached: bool,
}

impl Question<'_> {
    fn answer(&self, lineage: &Lineage, inquiry: &Inquiry, found: &Found) -> Option<(Predicate, Agreement)> {
        let (fit, rows) = (lineage.fit()?, self.table.rows.as_ref()?);
        let is_at_target = self.own.column == lineage.target;
        let examples = self.examples(lineage, inquiry, found);
        let reached = examples.iter().map(|example| example.is_reached).collect_vec();

        let mut is_new = vec![true; rows.new.len()];
        rows.links.iter().for_each(|link| is_new[link.target] = false);
        let arrived = examples.iter().map(|example| is_at_target && is_new[example.near]).collect_vec();
        let (condition, chosen) = if predicate::explains(&arrived, &reached) {
            (Predicate::Arrived(self.table.key.clone()), arrived)
        } else {
            let (table, sample): (&Profile, &Sample) =
                if is_at_target { (&self.table.new, &rows.new) } else { (&self.table.old, &rows.old) };
            // The columns that came or went along with this one are filled on the same rows.
            let changed = if is_at_target { self.table.appeared() } else { self.table.gone() };
            let near = table.columns.iter().filter(|column| **column != self.own.column && !changed.contains(column));
            let near = near
                .map(|column| (column, examples.iter().map(|example| &sample.cells(column)[example.near]).collect()));
            let far = inquiry.pairs.iter().skip(1).map(|(_, column)| {
                (
                    column,
                    examples.iter().filter_map(|example| Some(&found.sample.cells(column)[example.far?])).collect(),
                )
            });
            Predicate::learn(&near.chain(far).collect::<Vec<Feature>>(), &reached)?
        };
        let rows = chosen.iter().filter(|&&is_chosen| is_chosen).count();
        let agreed = chosen.iter().zip(&reached).filter(|&(&is_chosen, &is_reached)| is_chosen && is_reached).count();
        Some((condition, Agreement { rows, agreed, strength: fit.agreement.strength_where_filled, ..fit.agreement }))
    }

    fn examples(&self, lineage: &Lineage, inquiry: &Inquiry, found: &Found) -> Vec<Example> {
        let (own, far) = (&self.own.cells, found.sample.cells(&self.far));
        let links = inquiry.completions.iter().fold(found.links.clone(), |links, join| found.narrow(&links, join));
        let converts = |source: &Cell, target: &Cell| lineage.rule().converts(source, target);
        if self.own.column == lineage.target {
            let pairs = links.iter().flat_map(|link| link.sources.iter().map(|&row| (link.target, row)));
            // Where the source has the filler itself, nothing shows whether it was taken over.
            let is_telling = |source: &Cell| {
                !source.is_null() && !lineage.filler.as_ref().is_some_and(|filler| converts(source, filler))
            };
            let pairs = pairs.filter(|&(_, row)| is_telling(&far[row]));
            return pairs
                .map(|(near, row)| Example { near, far: Some(row), is_reached: converts(&far[row], &own[near]) })
                .collect();
        }
        let mut is_reached = vec![false; own.len()];
        for link in &links {
            is_reached[link.target] = link.sources.iter().any(|&row| converts(&own[link.target], &far[row]));
        }
        let filled = found.asked.iter().filter(|&&near| !own[near].is_null());
        filled.map(|&near| Example { near, far: None, is_reached: is_reached[near] }).collect()
    }
}
