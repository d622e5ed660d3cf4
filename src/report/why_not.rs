//! The operator tree with the blamed clauses marked, as text and as a page.

use std::fmt::{self, Display, Formatter};

use anstyle::Style;
use askama::Template;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use itertools::Itertools;

use super::text::{ASIDE, BREAKING, paint};
use super::{Row, columns, render, schema};
use crate::error::one_line;
use crate::why_not::{Answer, Operator, Verdict};

/// An operator that is not at fault is cut off after so many characters.
const MAX_PASSING: usize = 72;

impl Row for Operator {
    fn schema() -> SchemaRef {
        let texts = || DataType::new_list(DataType::Utf8, true);
        schema([
            columns(DataType::Int64, ["id", "parent_id"]),
            columns(DataType::Utf8, ["operator", "verdict", "reason"]),
            columns(DataType::Int64, ["rows_in", "rows_out"]),
            columns(texts(), ["clauses"]),
            columns(DataType::Boolean, ["checked"]),
            columns(texts(), ["causes"]),
        ])
    }
}

/// One operator, as both reports show it.
struct Line<'a> {
    operator: &'a Operator,
    depth: usize,
    /// Its text in pieces, each with whether it is blamed.
    pieces: Vec<(&'a str, bool)>,
    rows: String,
}

fn lines(answer: &Answer) -> Vec<Line<'_>> {
    let mut lines = Vec::<Line>::new();
    for operator in &answer.operators {
        let (mut pieces, mut rest) = (Vec::new(), operator.operator.as_str());
        for clause in &operator.clauses {
            let is_whole = |&(at, _): &(usize, &str)| {
                let (before, after) = (&rest[..at], &rest[at + clause.len()..]);
                (before.ends_with(": ") || before.ends_with(" AND "))
                    && (after.is_empty() || after.starts_with(" AND "))
            };
            if let Some((at, clause)) = rest.match_indices(clause.as_str()).find(is_whole) {
                pieces.extend([(&rest[..at], false), (clause, true)]);
                rest = &rest[at + clause.len()..];
            }
        }
        pieces.push((rest, false));
        let rows = match operator.rows_in.zip(operator.rows_out) {
            Some((rows_in, rows_out)) if rows_in != rows_out => format!("{rows_in} → {rows_out}"),
            rows => rows.map(|(_, rows)| rows.to_string()).unwrap_or_default(),
        };
        lines.push(Line {
            operator,
            depth: operator.parent_id.map_or(0, |parent| lines[parent].depth + 1),
            pieces,
            rows,
        });
    }
    lines
}

impl Line<'_> {
    fn is_blamed(&self) -> bool {
        self.operator.verdict >= Verdict::WrongCount
    }

    fn verdict(&self) -> &'static str {
        match self.operator.verdict {
            Verdict::Passing => "passing",
            Verdict::Unknown => "unknown",
            Verdict::WrongCount => "wrong count",
            Verdict::Blocking => "blocking",
        }
    }

    fn notes(&self) -> Vec<String> {
        let reason = self.operator.reason.iter().filter(|_| self.operator.verdict != Verdict::Passing);
        let causes = self.operator.causes.iter().map(|cause| format!("since the old lake: {cause}"));
        reason.map(|reason| format!("{}: {reason}", self.verdict())).chain(causes).collect()
    }
}

fn summary(answer: &Answer) -> String {
    let blamed = answer.operators.iter().filter(|operator| operator.verdict >= Verdict::WrongCount).collect_vec();
    let check = match blamed.iter().filter_map(|operator| operator.checked).min() {
        Some(true) => " With that relaxed, a row with the expected keys appears.",
        Some(false) => " With that relaxed, the row still does not appear, so there may be more.",
        None => "",
    };
    match blamed.len() {
        _ if answer.is_in_result => "The row is in the result.".to_owned(),
        0 => "What lost the row could not be traced.".to_owned(),
        1 => format!("1 operator is at fault.{check}"),
        count => format!("{count} operators are at fault.{check}"),
    }
}

/// Shows each operator with its candidate rows, and the blamed clauses between `»` and `«`.
#[derive(Clone, Copy, Debug)]
pub struct WhyNotText<'a> {
    /// What to show.
    pub answer: &'a Answer,
    /// Whether to use ANSI colours.
    pub colour: bool,
}

impl Display for WhyNotText<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let paint = |style: Style, text: &str| paint(self.colour, style, &one_line(text));
        for line in lines(self.answer) {
            let piece = |&(text, is_blamed): &(&str, bool)| match text.char_indices().nth(MAX_PASSING) {
                _ if is_blamed => paint(BREAKING, &format!("»{text}«")),
                Some((end, _)) if !line.is_blamed() => one_line(&text[..end]) + "…",
                _ => one_line(text),
            };
            let sign = if line.is_blamed() {
                "!"
            } else if line.operator.verdict == Verdict::Unknown {
                "?"
            } else {
                " "
            };
            let (indent, rows) = (
                "  ".repeat(line.depth),
                if line.rows.is_empty() { String::new() } else { format!("  [{}]", line.rows) },
            );
            writeln!(
                f,
                "{} {indent}{}{}",
                paint(BREAKING, sign),
                line.pieces.iter().map(piece).join(""),
                paint(ASIDE, &rows)
            )?;
            line.notes().iter().try_for_each(|note| writeln!(f, "  {indent}│ {}", paint(BREAKING, note)))?;
        }
        writeln!(f, "\n{}", summary(self.answer))
    }
}

#[derive(Template)]
#[template(path = "why_not.html")]
struct Page<'a> {
    summary: String,
    lines: Vec<Line<'a>>,
}

/// A whole page, which needs no network and has no script.
pub fn why_not_html(answer: &Answer) -> Result<String> {
    render(&Page { summary: summary(answer), lines: lines(answer) })
}
