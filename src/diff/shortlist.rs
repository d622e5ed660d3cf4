//! Keeps a search linear in the width of a lake.

use itertools::Itertools;

/// The so many items with the most promise, in their order.
pub(super) fn shortlist<T>(mut items: Vec<T>, length: usize, promise: impl Fn(&T) -> f64) -> Vec<T> {
    if items.len() > length {
        let promises = items.iter().map(promise).enumerate();
        let best = promises.k_smallest_by(length, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let (mut chosen, mut position) = (best.map(|(position, _)| position).sorted().peekable(), 0..);
        items.retain(|_| position.next().is_some_and(|position| chosen.next_if_eq(&position).is_some()));
    }
    items
}
