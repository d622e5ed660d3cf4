//! Says in words how two engines differ.

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use itertools::{Itertools, iproduct};
use serde::Serialize;

use super::clock::Span;
use super::infer::{Inference, Set};
use super::model::{Closed, Start, Tick, Unit};
use super::observed::Observed;
use crate::error::input_error;

/// So many sets of each engine are paired.
const MAX_PAIRED: usize = 1000;

/// A parameter in which two engines differ.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Its name.
    pub parameter: &'static str,
    /// What the first engine does.
    pub first: String,
    /// What the second does.
    pub second: String,
}

/// The fewest differences that explain why `second` is not the output of `first`. There are none if it is.
pub async fn compare(ctx: &SessionContext, first: &Inference, second: &str) -> Result<Vec<Difference>> {
    let other = Inference { output: second.to_owned(), ..first.clone() };
    let ((a, of_a), (b, of_b)) = (first.search(ctx).await?, other.search(ctx).await?);
    if a.has_same_output(&b) {
        return Ok(Vec::new());
    }
    for (name, observed, sets) in [(first.output.as_str(), &a, &of_a), (second, &b, &of_b)] {
        if let Some(mismatch) =
            sets.first().and_then(|&(semantics, lengths)| observed.first_mismatch(semantics, lengths))
        {
            return Err(input_error(
                name,
                format!("no parameter set explains it; for the nearest, {}", observed.describe(&mismatch)),
            ));
        }
    }
    let described = |sets: &[Set]| {
        // A start that follows the first tuple fits an aligned engine only by chance.
        let likeliest_first = sets
            .iter()
            .sorted_by_key(|(own, _)| (matches!(own.start, Start::Stream | Start::First), own.preset().is_none()));
        likeliest_first.take(MAX_PAIRED).map(|set| behaviour(set, &a)).collect_vec()
    };
    let (of_a, of_b) = (described(&of_a), described(&of_b));
    // Another start can mimic the other closed end, but is the less likely.
    let weight = |((parameter, a), (_, b)): (&(&str, String), &(&str, String))| {
        usize::from(a != b) * (2 + usize::from(*parameter == "start"))
    };
    let nearest = iproduct!(&of_a, &of_b).min_by_key(|(a, b)| a.iter().zip(*b).map(weight).sum::<usize>());
    let pairs = nearest.into_iter().flat_map(|(a, b)| a.iter().zip(b)).filter(|(a, b)| a != b);
    Ok(pairs
        .map(|((parameter, first), (_, second))| Difference { parameter, first: first.clone(), second: second.clone() })
        .collect())
}

fn behaviour((semantics, lengths): &Set, observed: &Observed) -> Vec<(&'static str, String)> {
    let length = |steps: i64| match observed.clock.step() {
        _ if semantics.unit == Unit::Tuple => format!("{steps} tuples"),
        Some(step) => Span::of_steps(steps, step).to_string(),
        None => steps.to_string(),
    };
    let (flags, either) = (semantics.flags, |holds: bool, yes: &str, no: &str| if holds { yes } else { no }.to_owned());
    let start = match (semantics.unit, semantics.start) {
        (Unit::Tuple, Start::Stream | Start::Oracle) => "closes its first window after one slide",
        (Unit::Tuple, _) => "opens its first window with the first tuple",
        (_, Start::Stream) => "ends its first window at the first tuple's time",
        (_, Start::Coral8) => "starts its windows one step before the multiples of the slide",
        (_, Start::Oracle) => "ends its windows at multiples of the slide",
        (_, Start::Epoch) => "starts a window at every multiple of the slide",
        (_, Start::Truncated) => "starts its windows at multiples of the slide, from the last one by the first tuple",
        (_, Start::First | Start::At(_)) => "starts its first window at the first tuple's time",
    };
    let tick = match semantics.tick {
        Tick::Time => "acts once time has moved on",
        Tick::Tuple => "acts on each tuple",
        Tick::Batch => "acts on each batch",
    };
    vec![
        ("unit", either(semantics.unit == Unit::Time, "measures its windows in time", "counts tuples")),
        ("size", format!("has windows of {}", length(lengths.size))),
        ("slide", format!("slides by {}", length(lengths.slide))),
        ("start", start.to_owned()),
        (
            "closed",
            either(
                semantics.closed == Closed::Left,
                "counts a tuple on a boundary to the window that starts there",
                "counts a tuple on a boundary to the window that ends there",
            ),
        ),
        ("tick", tick.to_owned()),
        (
            "window close",
            either(flags.window_close, "reports a window when it closes", "reports windows while they fill"),
        ),
        (
            "content change",
            either(flags.content_change, "reports only if the tuples have changed", "reports the same tuples again"),
        ),
        ("non-empty", either(flags.non_empty, "leaves out empty windows", "reports empty windows too")),
        ("periodic", either(flags.periodic, "reports only at multiples of the period", "reports at any time")),
        (
            "flush",
            either(
                semantics.flush,
                "reports the open windows when the input ends",
                "drops the open windows when the input ends",
            ),
        ),
    ]
}
