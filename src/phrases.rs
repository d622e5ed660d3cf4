//! Counts and lists as messages and reports word them.

use std::fmt::Display;

use itertools::Itertools;

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `a, b and 5 more`. One that is left over is named, which is no longer than to count it.
pub(crate) fn some_of(items: impl ExactSizeIterator<Item: Display>, most: usize) -> String {
    let more = Some(items.len().saturating_sub(most)).filter(|&more| more > 1);
    let named = items.take(most + usize::from(more.is_none())).join(", ");
    more.iter().fold(named, |named, more| format!("{named} and {more} more"))
}
