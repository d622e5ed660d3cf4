//! Finds a table that turns each old label into a new one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use datafusion::arrow::datatypes::DataType;
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use lakediff_udfs::sketch::Kind;

use super::Example;
use crate::diff::agreement::Trial;
use crate::diff::sql::{self, Operand};
use crate::planner::{Cell, Column};

/// The first row of each label only defines its code. The others test it.
const MIN_ROWS_PER_LABEL: f64 = 2.5;
/// More numbers than this that turn into other numbers are measures which moved on, such as ranks.
const MAX_RENUMBERED: f64 = 12.0;
/// New labels on a smaller share of the rows are corrections.
const MIN_RELABELLED: f64 = 0.2;

/// Each old label and its new one, by the hash of the old.
#[derive(Clone, Debug)]
pub(in crate::diff) struct Codes(BTreeMap<u64, (Cell, Cell)>);

impl PartialEq for Codes {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && other.0.values().all(|(old, new)| self.converts(old, new))
    }
}

impl Codes {
    /// Labels may fall together only in a column that kept its name. Otherwise a town would be
    /// "renamed" to its county.
    pub(super) fn propose(trial: Trial, source: &Column, target: &Column) -> Option<Self> {
        let is_label = |column: &Column| {
            matches!(column.kind, Some(Kind::Text | Kind::Boolean | Kind::Whole)) && column.distinct >= 2.0
        };
        let is_renumbering = source.is_number() && target.is_number();
        let is_small = |column: &Column| {
            column.distinct <= MAX_RENUMBERED
                && column.sketch.range().is_some_and(|[least, most]| most - least < 2.0 * column.distinct)
        };
        if !is_label(source) || !is_label(target) || (is_renumbering && !(is_small(source) && is_small(target))) {
            return None;
        }
        let independent = trial.pairs().unique_by(|(link, ..)| link.sources[0]).unique_by(|(link, ..)| link.target);
        let pairs = independent.map(|(_, old, new)| (old, new)).collect_vec();
        let mut codes = Self(BTreeMap::new());
        codes.learn(&pairs, source.name == target.name && !is_renumbering);

        let labels = pairs.iter().unique_by(|(old, _)| old.hash).count();
        let changed = pairs.iter().filter(|(old, new)| old.hash != new.hash).count();
        let is_tested = codes.0.len() >= 2 && pairs.len() as f64 >= MIN_ROWS_PER_LABEL * labels as f64;
        let share = changed as f64 / pairs.len() as f64;
        let is_wide = share >= 0.5 || (share >= MIN_RELABELLED && codes.only_renames(source, target));
        (is_tested && is_wide && !codes.is_progress()).then_some(codes)
    }

    /// Gives each label that has no code yet the one that it has most often.
    pub fn learn(&mut self, pairs: &[Example], may_fall_together: bool) {
        let mut counts = HashMap::<_, (usize, Example)>::new();
        for &(old, new) in pairs.iter().filter(|(old, new)| old.spelled().is_some() && new.spelled().is_some()) {
            counts.entry((old.hash, new.hash)).or_insert((0, (old, new))).0 += 1;
        }
        let mut used = self.new_labels();
        for (_, (_, (old, new))) in counts.into_iter().sorted_by_key(|&(hashes, (rows, _))| (Reverse(rows), hashes)) {
            if !self.knows(old.hash) && (used.insert(new.hash) || may_fall_together) {
                self.0.insert(old.hash, (old.clone(), new.clone()));
            }
        }
    }

    /// Each old label with its new one.
    pub(super) fn pairs(&self) -> impl Iterator<Item = &(Cell, Cell)> {
        self.0.values()
    }

    pub fn knows(&self, old: u64) -> bool {
        self.0.contains_key(&old)
    }

    fn new_labels(&self) -> HashSet<u64> {
        self.0.values().map(|(_, new)| new.hash).collect()
    }

    /// Whether each label that changed is gone from the column, and one that it never had has come in its place.
    fn only_renames(&self, source: &Column, target: &Column) -> bool {
        let lacks = |column: &Column, label: &Cell| column.sketch.sample().iter().all(|&(hash, _)| hash != label.hash);
        let mut changed = self.0.values().filter(|(old, new)| old.hash != new.hash);
        source.name == target.name
            && [source, target].iter().all(|column| column.kind == Some(Kind::Text) && column.has_labels())
            && changed.all(|(old, new)| lacks(target, old) && lacks(source, new))
    }

    /// Rows that all moved on to their next state, or grew a year older, are ordinary new data.
    fn is_progress(&self) -> bool {
        let changed = self.0.values().filter(|(old, new)| old.hash != new.hash).collect_vec();
        let reused = changed.iter().filter(|(_, new)| self.knows(new.hash)).count();
        let is_permutation = reused == changed.len() && self.reversed().is_some();
        let steps = self.0.values().map(|(old, new)| Some(new.number()? - old.number()?));
        let is_flag =
            self.0.len() == 2 && self.0.values().all(|(old, _)| old.number().is_some_and(|old| old.abs() <= 2.0));
        match steps.into_iter().all_equal_value() {
            Ok(Some(_)) => !is_flag,
            _ => 2 * reused >= changed.len() && !is_permutation,
        }
    }

    /// The evidence that choosing the best of all tables would give by luck.
    pub(super) fn freedom(&self) -> f64 {
        self.0.len() as f64 * (self.new_labels().len() as f64).ln()
    }

    pub(super) fn reversed(&self) -> Option<Self> {
        let reversed = Self(self.0.values().map(|(old, new)| (new.hash, (new.clone(), old.clone()))).collect());
        (reversed.0.len() == self.0.len()).then_some(reversed)
    }

    pub(super) fn converts(&self, old: &Cell, new: &Cell) -> bool {
        self.0.get(&old.hash).is_some_and(|(_, code)| code.hash == new.hash)
    }

    pub(super) fn to_sql(&self, operand: &Operand, target: &DataType) -> String {
        let case = |(old, new): &(Cell, Cell)| {
            format!("WHEN {} THEN {}", sql::literal(old, &operand.data_type), sql::literal(new, target))
        };
        format!("CASE {} {} END", operand.sql, self.0.values().map(case).sorted().join(" "))
    }
}
