//! Detects the layout of a CSV file from its first lines: where the rows start, and what their fields are.

use std::borrow::Cow;

use itertools::Itertools;

use super::blocks::Lines;
use super::csv::{Row, sample_rows, span};
use super::dialect::{Dialect, Quoting};
use super::header::{FirstRows, HeaderEvidence, assess_first_row, is_number, name_columns};
use super::options::TextOptions;
use super::preamble::{count_title_rows, find_comments_end, measure_hash_lines};
use super::values::marker;
use super::{Failure, Fallible};
use crate::lake::limits;

/// This many rows show that a column holds numbers.
const MIN_NUMERIC_ROWS: usize = 5;
/// What spreadsheets call the row that they add below a table.
const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];
const ENDLESS_HEADER: &str = "the header does not end";

pub(super) struct CsvLayout {
    pub dialect: Dialect,
    /// Distinct, and none empty.
    pub names: Vec<String>,
    /// Whether each heading was left empty. Such a column is dropped if it has no values.
    pub unnamed: Vec<bool>,
    /// A row needs this many fields. Those that it omits at its end are null.
    pub min_width: usize,
    /// Whether comments precede the table, so that one among the rows is no surprise.
    pub has_comments: bool,
    pub evidence: HeaderEvidence,
    pub first_rows: FirstRows,
}

impl CsvLayout {
    /// Returns the layout and the offset of the first data row in `head`, and adds each assumption to `notes`.
    pub fn detect(
        head: &str,
        is_whole_file: bool,
        (options, quoting): (&TextOptions, Quoting),
        lines: Lines,
        notes: &mut Vec<String>,
    ) -> Fallible<(Self, usize), Failure> {
        let hash_length = measure_hash_lines(head);
        let dialect = Dialect::detect(&head[hash_length..], options.delimiter, quoting);
        let comments_end = find_comments_end(head, hash_length, dialect);
        let text = &head[comments_end..];
        let mut rows = sample_rows(text, dialect);
        let is_cut_off = rows.last().is_some_and(|row| row.end == text.len()) && !is_whole_file;
        let title_row_count = if options.header == Some(false) { 0 } else { count_title_rows(&rows) };
        rows.drain(..title_row_count);

        let (start, end) = rows.first().map_or((text.len(), text.len()), |row| (row.start, row.end));
        let line = lines.after(&head[..comments_end + start]);
        if rows.first().is_some_and(|row| row.fields.len() > limits::COLUMNS) {
            return Err(limits::too_wide().into());
        }
        let is_header_cut_off = is_cut_off && rows.len() == 1;
        if let Some(fault) = rows.first().and_then(|row| row.fault.or(is_header_cut_off.then_some(ENDLESS_HEADER))) {
            let alternatives = options.list_alternative_quotings(&text[start..end], dialect.separator);
            return Err(Failure { message: format!("line {line}: {fault}"), alternatives });
        }
        rows.truncate(rows.len() - usize::from(is_cut_off && !rows.is_empty()));

        let has_row_names = options.header != Some(false) && has_row_names(&rows);
        let evidence = match options.header {
            Some(false) => HeaderEvidence::Absent,
            None if title_row_count == 0 && !has_row_names => assess_first_row(&rows),
            _ => HeaderEvidence::Present,
        };
        if evidence == HeaderEvidence::Ambiguous {
            let cause = "cannot tell whether this is the header, as a value of it recurs in its column";
            return Err(format!("line {line}: {cause}; pass --header true or --header false").into());
        }
        let is_headerless = evidence == HeaderEvidence::Absent;
        let body = &rows[usize::from(!is_headerless).min(rows.len())..];
        let mut headings = rows.first().map(|row| row.fields.clone()).unwrap_or_default();
        if is_headerless {
            let widest_span = body.iter().map(|row| span(&row.fields)).max().filter(|_| options.pad_short_rows);
            headings = vec![Cow::Borrowed(""); headings.len().max(widest_span.unwrap_or(0))];
        } else if has_row_names {
            headings.insert(0, Cow::Borrowed(""));
        }
        let (names, mut unnamed) = name_columns(&headings);
        unnamed.iter_mut().for_each(|is_unnamed| *is_unnamed &= !is_headerless);
        let named_width = if is_headerless { names.len() } else { span(&headings).max(1).min(names.len()) };
        let is_ragged = !options.skip_bad_rows && omits_trailing_fields(body, named_width);

        let mut note = |condition: bool, text: &str| notes.extend(condition.then(|| text.to_owned()));
        note(title_row_count > 0, &format!("the header is taken to be line {line}, below a title"));
        note(has_row_names, "the rows have one field more than the header, which is read as R's row names");
        note(
            is_headerless && options.header.is_none(),
            &format!(
                "line {line} is read as data, and the columns are named column_1 and so on (--header true overrides)"
            ),
        );
        note(
            evidence == HeaderEvidence::Doubtful,
            &format!("line {line} is taken as the header, although it looks like data (--header false overrides)"),
        );
        note(
            !is_headerless && starts_with_units(body),
            &format!("the line below line {line} is read as data, although it looks like units or more headings"),
        );
        if let Some(separator) = Dialect::find_other_separator(body).filter(|_| names.len() == 1) {
            let text =
                format!("is read as one column, although its rows contain {separator:?} (--delimiter overrides)");
            note(options.delimiter.is_none(), &text);
        }

        let layout = Self {
            dialect,
            min_width: if options.pad_short_rows {
                1
            } else if is_ragged {
                2
            } else {
                named_width
            },
            names,
            unnamed,
            has_comments: comments_end > 0,
            evidence,
            first_rows: FirstRows::new(evidence, options.header.is_some(), &rows),
        };
        Ok((layout, comments_end + if is_headerless { start } else { end }))
    }

    pub fn ends_with_totals(&self, text: &str) -> bool {
        let last_line = text.trim_ascii_end().rsplit(['\n', '\r']).next().unwrap_or_default();
        let label = last_line
            .split(char::from(self.dialect.separator))
            .map(|field| field.trim_matches([' ', '"', ':']))
            .find(|field| !field.is_empty());
        label.is_some_and(|label| TOTALS.iter().any(|total| label.eq_ignore_ascii_case(total)))
    }
}

/// R's `write.table` quotes the headings and the row names, and gives the row names no heading.
fn has_row_names(rows: &[Row]) -> bool {
    let [header, body @ ..] = rows else {
        return false;
    };
    rows.iter().all(|row| row.is_quoted)
        && body.iter().all(|row| row.fields.len() == header.fields.len() + 1)
        && body.iter().any(|row| span(&row.fields) > header.fields.len())
        && body.iter().map(|row| &row.fields[0]).all_unique()
}

/// Whether the writer omits the empty fields at the end of a row: several rows are short, no row ends in an empty
/// field, and no two consecutive rows add up to one row with an unquoted line break.
fn omits_trailing_fields(body: &[Row], width: usize) -> bool {
    let is_short = |row: &Row| (2..width).contains(&row.fields.len());
    let short_pairs = body.array_windows().filter(|[a, b]| is_short(a) && is_short(b));
    let split_row_count = short_pairs.filter(|[a, b]| a.fields.len() + b.fields.len() == width + 1).count();
    let short_row_count = body.iter().filter(|row| is_short(row)).count();
    short_row_count >= 2
        && 2 * split_row_count < short_row_count
        && body.iter().all(|row| span(&row.fields) == row.fields.len())
        && keeps_column_types(body, width)
}

/// Whether the short rows have numbers where the full rows do, which fails if a field is missing in the middle.
fn keeps_column_types(body: &[Row], width: usize) -> bool {
    let (full_rows, short_rows): (Vec<_>, Vec<_>) = body.iter().partition(|row| row.fields.len() >= width);
    let fits_number = |field: &Cow<str>| field.is_empty() || marker(field).is_some() || is_number(field);
    let is_numeric = |index: usize| {
        let mut fields = full_rows.iter().map(|row| &row.fields[index]);
        fields.clone().all(fits_number) && fields.any(|field| is_number(field))
    };
    (0..width)
        .filter(|&index| is_numeric(index))
        .all(|index| short_rows.iter().filter_map(|row| row.fields.get(index)).all(fits_number))
}

/// Whether the first row has no number, and has words where the next rows have numbers, or nothing but dashes.
fn starts_with_units(body: &[Row]) -> bool {
    let Some([first_row, rest @ ..]) = body.get(..=MIN_NUMERIC_ROWS) else {
        return false;
    };
    let is_numeric = |index: usize| rest.iter().all(|row| row.fields.get(index).is_some_and(|field| is_number(field)));
    let is_word =
        |field: &Cow<str>| !field.trim().is_empty() && marker(field.trim()).is_none() && field.parse::<f64>().is_err();
    let has_only_dashes =
        first_row.fields.iter().all(|field| matches!(field.trim(), "" | "-")) && first_row.fields.len() > 1;
    has_only_dashes
        || (!first_row.fields.iter().any(|field| is_number(field))
            && first_row.fields.iter().positions(is_word).any(is_numeric))
}
