//! Finds the comments and the title above the table in a CSV file.

use itertools::Itertools;

use super::csv::{Row, sample_rows, span};
use super::dialect::Dialect;
use super::header::{HeaderEvidence, assess_first_row, is_number};

const MAX_TITLE_ROWS: usize = 20;

/// Returns the length of the lines at the start of `head` that begin with `#`, or 0 if no other line follows.
pub(super) fn measure_hash_lines(head: &str) -> usize {
    let lines = head.split_inclusive(['\n', '\r']).take_while(|line| line.starts_with('#') || line.trim().is_empty());
    let length = lines.map(str::len).sum();
    if length < head.len() && head[..length].contains('#') { length } else { 0 }
}

/// Returns the offset at which the comments end. The first `hash_length` bytes of `head` are lines that begin with
/// `#`, which may also be the header, as in `#id,name`, or rows, as in `#ff0000,red`.
pub(super) fn find_comments_end(head: &str, hash_length: usize, dialect: Dialect) -> usize {
    let (block, rest) = head.split_at(hash_length);
    let lines = block.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect_vec();
    let Some(last_line) = lines.last() else {
        return 0;
    };
    let rows = sample_rows(rest, dialect);
    let has_table_width = |line: &str| {
        sample_rows(line, dialect).first().map(|row| row.fields.len()) == rows.first().map(|row| row.fields.len())
    };
    let is_row = |line: &&str| !is_marked_comment(line) && has_table_width(line);
    let is_last_line_header = match assess_first_row(&rows) {
        HeaderEvidence::Present => false,
        HeaderEvidence::Absent => has_table_width(last_line) && rows[0].fields.len() > 1,
        _ => is_row(last_line),
    };
    if lines.len() > 1 && lines.iter().all(is_row) {
        0
    } else if is_last_line_header || (lines.len() == 1 && is_row(last_line) && rows[0].fields.len() == 1) {
        block.trim_end().len() - last_line.trim_end().len()
    } else {
        hash_length
    }
}

/// Whether `line` starts as only a comment does: with `#` and then a space, another `#` or nothing.
pub(super) fn is_marked_comment(line: &str) -> bool {
    line.strip_prefix('#').is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '#', '\n', '\r']))
}

/// A title is narrower than the table, and is followed by a row of words.
pub(super) fn count_title_rows(rows: &[Row]) -> usize {
    let spans = rows.iter().map(|row| span(&row.fields)).sorted().collect_vec();
    let Some(&usual_span) = spans.get(spans.len() * 3 / 4) else {
        return 0;
    };
    let has_number = |row: &Row| row.fields.iter().any(|field| is_number(field));
    let is_sparse = |row: &Row| {
        let filled_count = row.fields.iter().filter(|field| !field.trim().is_empty()).count();
        2 * span(&row.fields) <= usual_span || 2 * filled_count < usual_span
    };
    let is_short = |row: &Row| row.fields.len() < usual_span;
    let count = rows.iter().take(MAX_TITLE_ROWS).take_while(|row| is_sparse(row) || is_short(row)).count();
    let (title, [header, first_row, ..]) = rows.split_at(count) else {
        return 0;
    };
    let is_header = match (title.iter().all(is_sparse), title.iter().all(is_short)) {
        // Lines of one field cannot be the header, so headings such as years are no objection.
        (true, true) => !is_number(&header.fields[0]),
        (true, false) => !has_number(header),
        (false, _) => !has_number(header) && has_number(first_row),
    };
    if is_header && span(&header.fields) >= usual_span { count } else { 0 }
}
