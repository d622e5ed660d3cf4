//! Gives credit for values that are nearly equal, in columns that are equal on many rows.

use super::{Fit, MARGIN, Rule};
use crate::diff::agreement::Trial;
use crate::planner::{Cell, Content};

/// Without this much exact agreement, columns that are close are merely correlated.
const MIN_STRENGTH: f64 = 0.3;
const MIN_EVIDENCE: f64 = 12.0;
/// What a near miss counts for, beside an exact match.
const CREDIT: f64 = 0.75;
const MAX_RELATIVE_ERROR: f64 = 0.1;
const MAX_NANOS: f64 = 31.0 * 86_400e9;

/// What may have happened to a value on its way.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::diff) enum Wear {
    Typos,
    /// Numbers and dates may be a little off too. That is too lenient for a source that is still there:
    /// a price after discounts is no copy of the price.
    Any,
}

impl Fit {
    pub fn with_near_misses(mut self, trial: Trial, wear: Wear) -> Self {
        let exact = &mut self.agreement;
        if self.rule == Rule::Same && (MIN_STRENGTH..1.0 - MARGIN).contains(&exact.strength_where_filled) {
            let near = trial.measure(|a, b| a.hash == b.hash || wear.explains(a, b));
            if near.evidence >= MIN_EVIDENCE && near.strength > exact.strength {
                exact.strength += CREDIT * (near.strength - exact.strength);
            }
        }
        self
    }
}

impl Wear {
    fn explains(self, a: &Cell, b: &Cell) -> bool {
        match (&a.content, &b.content) {
            (Content::Text(a), Content::Text(b)) => is_typo(a, b),
            _ if self == Self::Typos => false,
            (Content::Number(a), Content::Number(b)) => (a - b).abs() <= MAX_RELATIVE_ERROR * a.abs().max(b.abs()),
            (Content::Instant(a), Content::Instant(b)) => (a - b).abs() <= MAX_NANOS,
            _ => false,
        }
    }
}

/// Whether the texts differ in one place only, by no more than two bytes and by less than they share.
fn is_typo(a: &str, b: &str) -> bool {
    let start = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let (a, b) = (&a.as_bytes()[start..], &b.as_bytes()[start..]);
    let end = a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count();
    let differing = a.len().max(b.len()) - end;
    differing <= 2 && differing < start + end
}
