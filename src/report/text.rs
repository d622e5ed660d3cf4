//! The report that people read.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};

use super::format_omissions;
use super::wording::{self, description, evidence};
use crate::diff::{Diff, Operation};
use crate::error::one_line;

const HEADING: Style = Style::new().bold();
pub(super) const BREAKING: Style = AnsiColor::Red.on_default();
const HARMLESS: Style = AnsiColor::Green.on_default();
pub(super) const ASIDE: Style = Style::new().dimmed();
/// The evidence lines up behind descriptions of up to this many characters.
const MAX_ALIGNED: usize = 48;

/// Shows a diff grouped by table, with the breaking changes first.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// What to show.
    pub diff: &'a Diff,
    /// Whether to use ANSI colours.
    pub colour: bool,
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.tables(f)?;
        let summary = wording::summary(self.diff, |count| self.paint(BREAKING, count));
        writeln!(f, "{summary}{}", wording::passed_over(self.diff, one_line))
    }
}

impl Text<'_> {
    pub(super) fn tables(&self, f: &mut Formatter) -> fmt::Result {
        let widths = self.diff.operations.iter().map(|operation| description(operation).chars().count());
        let width = widths.filter(|&width| width <= MAX_ALIGNED).max().unwrap_or(0);
        wording::by_table(self.diff).try_for_each(|table| {
            writeln!(f, "{}", self.paint(HEADING, &one_line(&table[0].table)))?;
            table.iter().try_for_each(|operation| self.operation(f, operation, width))?;
            writeln!(f)
        })?;
        if self.diff.omissions.is_empty() {
            Ok(())
        } else {
            writeln!(f, "{}", format_omissions(&self.diff.omissions, ""))
        }
    }

    fn paint(&self, style: Style, text: &str) -> String {
        paint(self.colour, style, text)
    }

    fn operation(&self, f: &mut Formatter, operation: &Operation, width: usize) -> fmt::Result {
        let (mark, style) = if operation.breaking { ('!', BREAKING) } else { ('+', HARMLESS) };
        let verb = self.paint(style, &format!("{mark} {:<6}", wording::verb(operation)));
        let line = format!("  {verb}  {:<width$}  {}", description(operation), self.paint(ASIDE, &evidence(operation)));
        writeln!(f, "{}", line.trim_end())?;

        let alternatives = operation.alternatives.iter().map(|statement| self.paint(ASIDE, &format!("or {statement}")));
        wording::join(operation).chain(alternatives).try_for_each(|line| writeln!(f, "            {line}"))
    }
}

pub(super) fn paint(colour: bool, style: Style, text: &str) -> String {
    if colour && !text.is_empty() { format!("{style}{text}{style:#}") } else { text.to_owned() }
}
