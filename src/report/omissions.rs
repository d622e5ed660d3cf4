//! Describes what a comparison did not cover, for all report formats.

use itertools::Itertools;

use crate::error::one_line;
use crate::lake::{Omission, OmissionKind};
use crate::phrases::some_of;

/// How many excluded tables are named before the rest are counted.
const MAX_EXCLUDED_NAMES: usize = 8;

/// One line of a report's "Not compared" section.
pub(crate) struct OmissionLine {
    pub text: String,
    pub fails_gate: bool,
}

/// Returns one line for each omission, and then one for all excluded tables.
pub(crate) fn describe_omissions<'a>(omissions: impl IntoIterator<Item = &'a Omission>) -> Vec<OmissionLine> {
    let (excluded, others): (Vec<&Omission>, Vec<_>) =
        omissions.into_iter().partition(|omission| omission.is_excluded_table());
    let excluded_line = excluded.first().map(|first| {
        let names = some_of(excluded.iter().map(|omission| &omission.table), MAX_EXCLUDED_NAMES);
        OmissionLine { text: one_line(&format!("{names}: {}", first.description)), fails_gate: false }
    });
    let to_line = |omission: &Omission| OmissionLine { text: omission.to_string(), fails_gate: omission.fails_gate };
    others.into_iter().map(to_line).chain(excluded_line).collect()
}

/// Returns the "Not compared" section of a text report with `prefix` before each line, or "" if there are no omissions.
pub(crate) fn format_omissions<'a>(omissions: impl IntoIterator<Item = &'a Omission>, prefix: &str) -> String {
    let lines = describe_omissions(omissions);
    let heading = lines.first().map(|_| "Not compared".to_owned());
    let lines = lines.iter().map(|line| format!("  {} {}", if line.fails_gate { '!' } else { '-' }, line.text));
    heading.into_iter().chain(lines).map(|line| format!("{prefix}{line}\n")).join("")
}

/// Logs the omissions as warnings, for a result that has no rows for them. The reader has logged the skipped rows.
pub(crate) fn warn_of_omissions<'a>(omissions: impl IntoIterator<Item = &'a Omission>) {
    let unlogged = omissions.into_iter().filter(|omission| omission.kind != OmissionKind::SkippedRows);
    describe_omissions(unlogged).iter().for_each(|line| log::warn!("not compared: {}", line.text));
}
