//! The report for a pull request's comment.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::omissions::describe_omissions;
use super::wording;
use crate::diff::{Diff, Operation};
use crate::error::one_line;

const MAX_OPERATIONS: usize = 25;
const MAX_OMISSIONS: usize = 10;
const MAX_CHARACTERS: usize = 240;

/// Shows a diff in at most a screenful, with the breaking changes first.
///
/// It is a list and not a table, as a `|` in a name would end a table's cell.
#[derive(Clone, Copy, Debug)]
pub struct Markdown<'a>(pub &'a Diff);

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let summary = wording::summary(self.0, |count| format!("**{count}**"));
        writeln!(f, "### lakediff\n\n{summary}{}", wording::passed_over(self.0, code))?;
        let (breaking, others): (Vec<_>, Vec<_>) = self.0.operations.iter().partition(|operation| operation.breaking);
        let mut room = MAX_OPERATIONS;
        for (title, operations) in [("Breaking", breaking), ("Not breaking", others)] {
            if operations.is_empty() {
                continue;
            }
            writeln!(f, "\n**{title}**\n")?;
            let (shown, rest) = in_turns(operations, room);
            room -= shown.len();
            for operation in &shown {
                let evidence = wording::evidence(operation);
                writeln!(
                    f,
                    "- {}{}{evidence}",
                    code(&operation.statement),
                    if evidence.is_empty() { "" } else { ": " }
                )?;
            }
            if !rest.is_empty() {
                let kinds = rest.iter().counts_by(|operation| operation.op).into_iter();
                let kinds = kinds.sorted_by_key(|&(op, count)| (Reverse(count), op));
                let kinds = kinds.map(|(op, count)| format!("{count} `{op}`")).join(", ");
                writeln!(f, "- {}{kinds}", if shown.is_empty() { "" } else { "… and " })?;
            }
        }
        self.write_omissions(f)
    }
}

impl Markdown<'_> {
    fn write_omissions(&self, f: &mut Formatter) -> fmt::Result {
        let lines = describe_omissions(&self.0.omissions);
        if !lines.is_empty() {
            writeln!(f, "\n**Not compared**\n")?;
        }
        lines.iter().take(MAX_OMISSIONS).try_for_each(|line| writeln!(f, "- {}", code(&line.text)))?;
        match lines.len().saturating_sub(MAX_OMISSIONS) {
            0 => Ok(()),
            count => writeln!(f, "- … and {count} more"),
        }
    }
}

/// So many of the operations, and the rest. The kinds take turns, lest a hundred drops hide one move.
fn in_turns(operations: Vec<&Operation>, room: usize) -> (Vec<&Operation>, Vec<&Operation>) {
    let kinds = operations.iter().enumerate().into_group_map_by(|(_, operation)| operation.op).into_values();
    let turns = kinds.flat_map(|kind| kind.into_iter().enumerate().map(|(turn, (position, _))| (turn, position)));
    let chosen = turns.k_smallest(room).map(|(_, position)| position).collect_vec();
    let (shown, rest): (Vec<_>, Vec<_>) =
        operations.into_iter().enumerate().partition(|(position, _)| chosen.contains(position));
    [shown, rest].map(|part| part.into_iter().map(|(_, operation)| operation).collect()).into()
}

/// A code span, in which nothing is markup. Its fence is longer than any run of backticks inside.
fn code(text: &str) -> String {
    let mut text = one_line(text);
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARACTERS) {
        text.replace_range(end.., "…");
    }
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let gap = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}
