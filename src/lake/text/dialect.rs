//! The syntax of a CSV file, and how its separator is detected.

use serde::{Deserialize, Serialize};

use super::csv::{Row, fits, sample_rows};
use super::header::{HeaderEvidence, assess_first_row};
use super::preamble::count_title_rows;

/// In order of preference. The last is Hive's default.
const SEPARATORS: [u8; 5] = *b",;\t|\x01";

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    /// Whether each separator is followed by a space, as in `a, b`.
    pub is_padded: bool,
    pub quoting: Quoting,
}

/// How a field can contain separators, quotes and line breaks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::lake) struct Quoting {
    pub quote: Option<u8>,
    pub escape: Escape,
    /// Whether no option set it, so that a record which suggests another quoting is an error.
    pub is_assumed: bool,
}

/// Where an escape character applies. A doubled quote is a quote in each mode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::lake) enum Escape {
    None,
    /// As Spark writes.
    InQuotes(u8),
    /// As MySQL, Hive and Python's `escapechar` write.
    Everywhere(u8),
}

impl Quoting {
    pub const RFC_4180: Self = Self { quote: Some(b'"'), escape: Escape::None, is_assumed: true };

    /// The escape character inside quoted fields, and that outside them.
    #[inline]
    pub fn escapes(self) -> (Option<u8>, Option<u8>) {
        match self.escape {
            Escape::None => (None, None),
            Escape::InQuotes(escape) => (Some(escape), None),
            Escape::Everywhere(escape) => (Some(escape), Some(escape)),
        }
    }
}

impl Dialect {
    /// Returns the dialect in which most rows of `head` are as wide as the header. `separator` overrides the detection.
    pub fn detect(head: &str, separator: Option<u8>, quoting: Quoting) -> Self {
        let separators = separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        let present = separators.iter().rev().filter(|separator| head.as_bytes().contains(separator));
        let candidates = present.filter_map(|&separator| {
            // Taking the space for padding lets a quote open after it.
            let padded = Self { separator, is_padded: separator != b' ', quoting };
            let rows = sample_rows(head, padded);
            let (title, table) = rows.split_at(count_title_rows(&rows));
            let width = table.first().map(|header| header.fields.len()).filter(|&width| width > 1)?;
            let fitting_count = table.iter().filter(|row| fits(&row.fields, width)).count();
            // Below a supposed title, a few lines that split by chance must not win.
            let is_plausible =
                title.is_empty() || (10 * fitting_count >= 9 * table.len() && !is_column_of_lists(title, table));

            let header = head[table[0].start..].split(['\n', '\r']).next()?;
            let is_padded = header.split(char::from(separator)).skip(1).all(|rest| rest.starts_with(' '));
            is_plausible.then_some(((100 * fitting_count / rows.len(), width), Self { is_padded, ..padded }))
        });
        let default = Self { separator: separators[0], is_padded: false, quoting };
        candidates.max_by_key(|(score, _)| *score).map_or(default, |(_, dialect)| dialect)
    }

    /// Returns a known separator that each of `rows` contains.
    pub fn find_other_separator(rows: &[Row]) -> Option<char> {
        let is_in_all = |&separator: &char| rows.iter().all(|row| !row.is_quoted && row.fields[0].contains(separator));
        SEPARATORS.into_iter().map(char::from).find(is_in_all).filter(|_| !rows.is_empty())
    }
}

/// Whether the supposed title is the heading of a single column whose values contain the separator.
fn is_column_of_lists(title: &[Row], table: &[Row]) -> bool {
    matches!(title, [heading] if heading.fields.len() == 1)
        && matches!(assess_first_row(table), HeaderEvidence::Absent | HeaderEvidence::Ambiguous)
}
