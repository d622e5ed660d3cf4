//! A new column, and the old one that its values come from.

use itertools::Itertools;

use super::predicate::Predicate;
use super::rule::{Fit, Rule, Unit};
use crate::names;
use crate::planner::{Cell, ColumnRef};

/// Explanations whose strengths are this close are alternatives.
pub(super) const TIE: f64 = 0.02;

#[derive(Clone, Debug)]
pub(super) struct Lineage {
    pub source: ColumnRef,
    pub target: ColumnRef,
    pub support: Support,
    /// From the source to the target, each with its column on the side of the source first.
    pub join: Vec<[ColumnRef; 2]>,
    pub route: Route,
    /// Picks the rows that the values reached, if not all.
    pub condition: Option<Predicate>,
    /// What the target holds, in place of null, on the other rows.
    pub filler: Option<Cell>,
    pub alternatives: Vec<Lineage>,
}

#[derive(Clone, Debug)]
pub(super) enum Support {
    Rows(Fit),
    Distribution { confidence: f64, unit: Option<Unit> },
    Name,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Route {
    Direct,
    /// The last pair of the join leads from a middle table to the target's.
    Through,
    /// The keys are nearly equal.
    Pattern,
}

impl Lineage {
    pub fn new(source: &ColumnRef, target: &ColumnRef, support: Support) -> Self {
        Self {
            source: source.clone(),
            target: target.clone(),
            support,
            join: Vec::new(),
            route: Route::Direct,
            condition: None,
            filler: None,
            alternatives: Vec::new(),
        }
    }

    pub fn fit(&self) -> Option<&Fit> {
        if let Support::Rows(fit) = &self.support { Some(fit) } else { None }
    }

    pub fn rule(&self) -> &Rule {
        self.fit().map_or(&Rule::Same, |fit| &fit.rule)
    }

    pub fn strength(&self) -> f64 {
        self.fit().map_or(0.0, |fit| fit.agreement.strength)
    }

    pub fn share(&self) -> f64 {
        self.fit().map_or(0.0, |fit| fit.agreement.share())
    }

    pub fn evidence(&self) -> f64 {
        self.fit().map_or(0.0, |fit| fit.agreement.evidence)
    }

    pub fn ends(&self) -> [&ColumnRef; 2] {
        [&self.source, &self.target]
    }

    pub fn keeps_name(&self) -> bool {
        self.source.name == self.target.name
    }

    pub fn name_likeness(&self) -> f64 {
        names::likeness(&self.source.name, &self.target.name)
    }

    /// The source, and the join that leads from it.
    pub fn origin(&self) -> String {
        let sign = if self.route == Route::Pattern { '~' } else { '=' };
        match self.join.iter().map(|[left, right]| format!("{left} {sign} {right}")).join(" and ") {
            join if join.is_empty() => self.source.to_string(),
            join => format!("{} where {join}", self.source),
        }
    }
}
