//! The explanation that people read.

use std::fmt::{self, Display, Formatter};

use crate::diff::{Contest, Explanation, TableKey};
use crate::error::one_line;

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let filters =
            self.filters.iter().map(|filter| format!("{} of {} {}", filter.ruled_out, filter.seen, filter.name));
        let unjudged = self.verdicts.iter().filter_map(|verdict| {
            Some(format!("{} {}: {}", if verdict.is_old { "old" } else { "new" }, verdict.column, verdict.basis.err()?))
        });
        if !self.identical.is_empty() {
            section(f, "Not read, as their files are identical", self.identical.iter().cloned())?;
        }
        section(f, "Keys", self.keys.iter().map(key))?;
        section(f, "Candidates that lost, by agreement above chance", self.contests.iter().flat_map(contest))?;
        section(f, "Pairs ruled out", filters)?;
        section(f, "Columns that could not be judged", unjudged)?;
        section(f, "Stages", self.stages.iter().map(|(name, time)| format!("{:.3} s  {name}", time.as_secs_f64())))
    }
}

fn section(f: &mut Formatter, title: &str, lines: impl Iterator<Item = String>) -> fmt::Result {
    let mut lines = lines.peekable();
    writeln!(f, "\n{title}{}", if lines.peek().is_none() { ": none" } else { "" })?;
    lines.try_for_each(|line| writeln!(f, "  {}", one_line(&line)))
}

fn key(TableKey { table, columns, shared_rows }: &TableKey) -> String {
    match shared_rows {
        0 => format!("{table}: no row was found in both versions"),
        rows => format!("{table} ({}): {rows} sampled rows are in both versions", columns.join(", ")),
    }
}

fn contest(Contest { column, winner, losers }: &Contest) -> impl Iterator<Item = String> {
    let heading = match winner {
        Some(winner) => format!("{column}: {:.2} from {}", winner.strength, winner.origin),
        None => format!("{column}: no source was good enough"),
    };
    let losers = losers.iter().map(move |loser| {
        let margin = winner.as_ref().map(|winner| format!(" ({:+.2})", loser.strength - winner.strength));
        format!("  {:.2}{} from {}", loser.strength, margin.unwrap_or_default(), loser.origin)
    });
    [heading].into_iter().chain(losers)
}
