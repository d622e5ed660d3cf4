//! What every step of one diff works with.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::disclosure::Disclosure;
use super::hints::Hints;
use super::lineage::Lineage;
use crate::Options;
use crate::planner::{ColumnRef, Planner};

/// Weaker candidates are not worth a mention.
const NOTEWORTHY: f64 = 0.15;

pub(super) struct Study {
    pub planner: Planner,
    pub options: Options,
    pub hints: Hints,
    pub journal: Journal,
}

impl Study {
    pub fn disclosure(&self) -> Disclosure {
        Disclosure { show_values: self.options.show_values }
    }
}

/// Notes on how the conclusions were reached.
#[derive(Default)]
pub(super) struct Journal(Mutex<Notes>);

#[derive(Default)]
pub(super) struct Notes {
    pub stages: IndexMap<&'static str, Duration>,
    /// How many pairs each filter saw, and how many it let through.
    pub filters: HashMap<Filter, [usize; 2]>,
    /// For each new column, the origins that were measured, with their strengths.
    pub candidates: HashMap<ColumnRef, Vec<(String, f64)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Filter {
    Glance,
    RowsInTable,
    SourceSketch,
    SourceRank,
    JoinSketch,
    JoinRank,
    RowsOverJoin,
}

impl Journal {
    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn stage<T>(&self, name: &'static str, work: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let result = work.await;
        *self.notes().stages.entry(name).or_default() += start.elapsed();
        result
    }

    pub fn filter(&self, filter: Filter, seen: usize, passed: usize) {
        let mut notes = self.notes();
        let counts = notes.filters.entry(filter).or_default();
        *counts = [counts[0] + seen, counts[1] + passed];
    }

    pub fn candidate(&self, lineage: &Lineage) {
        if lineage.strength() >= NOTEWORTHY && lineage.evidence() > 0.0 {
            self.notes()
                .candidates
                .entry(lineage.target.clone())
                .or_default()
                .push((lineage.origin(), lineage.strength()));
        }
    }
}
