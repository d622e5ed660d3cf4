//! Hands the records of a block to a sink, and deals with the malformed ones.

use std::borrow::Cow;

use itertools::Itertools;

use super::blocks::{Block, Layout};
use super::csv::{Records, fits};
use super::csv_layout::CsvLayout;
use super::header::HeaderEvidence;
use super::json::{Framing, Json, Kind};
use super::json_layout::JsonLayout;
use super::json_parser::{Fault, Parser, Record};
use super::options::TextOptions;
use super::preamble::is_marked_comment;
use super::{Failure, Fallible};
use crate::phrases::counted;

/// How many skipped rows are named.
const SHOWN_SKIPS: usize = 5;
const STRAY_QUOTES: &str =
    "a quoted field spans lines that look like rows; pass --quote none, or --quote '\"' if it is one field";
const NOT_AN_OBJECT: &str = "a record must be a JSON object";

/// Takes the records of a block.
pub(super) trait Sink {
    fn csv_header(&mut self, layout: &CsvLayout);
    /// `fields` may end before the header does. `quoted` has the indices of the quoted fields, in order.
    fn csv_record(&mut self, fields: &[Cow<str>], quoted: &[usize]) -> Fallible;
    /// Comes before each record whose members may lie elsewhere than those of the last.
    fn json_layout(&mut self, object: Json) -> Fallible;
    fn json_record(&mut self, object: Json) -> Fallible;
}

/// The lines that were not read as they stand.
#[derive(Default)]
pub(super) struct Irregularities {
    pub skipped_row_count: usize,
    first_skipped_lines: Vec<usize>,
    padded_row_count: usize,
    comment_count: usize,
    repeated_header_count: usize,
}

impl Irregularities {
    pub fn append(&mut self, later: Self) {
        self.skipped_row_count += later.skipped_row_count;
        self.first_skipped_lines.extend(later.first_skipped_lines);
        self.first_skipped_lines.truncate(SHOWN_SKIPS);
        self.padded_row_count += later.padded_row_count;
        self.comment_count += later.comment_count;
        self.repeated_header_count += later.repeated_header_count;
    }

    pub fn list_notes(&self) -> impl Iterator<Item = String> {
        let lines = self.first_skipped_lines.iter().map(|line| format!("line {line}")).join(", ");
        let more = if self.skipped_row_count > SHOWN_SKIPS { ", …" } else { "" };
        let notes = [
            (self.skipped_row_count, "skipped", "bad row", format!(": {lines}{more}")),
            (self.padded_row_count, "read the omitted trailing fields of", "row", " as null".to_owned()),
            (self.comment_count, "skipped", "comment line", " among the rows".to_owned()),
            (self.repeated_header_count, "skipped", "repeated header", String::new()),
        ];
        let notes = notes.into_iter().filter(|&(count, ..)| count > 0);
        notes.map(|(count, action, noun, detail)| format!("{action} {}{detail}", counted(count, noun)))
    }
}

pub(super) fn feed(block: &Block, options: &TextOptions, sink: &mut impl Sink) -> Fallible<Irregularities, Failure> {
    let mut feed = Feed { block, sink, options, irregularities: Irregularities::default(), layout: None };
    match &block.layout {
        Layout::Csv(layout) => feed.csv(layout)?,
        Layout::Json(layout) if layout.framing == Framing::Lines => feed.json_lines(&layout.record_path)?,
        Layout::Json(layout) => feed.json_document(layout)?,
    }
    Ok(feed.irregularities)
}

struct Feed<'a, S> {
    block: &'a Block,
    sink: &'a mut S,
    options: &'a TextOptions,
    irregularities: Irregularities,
    /// That of the last JSON record which the sink took.
    layout: Option<usize>,
}

impl<S: Sink> Feed<'_, S> {
    fn csv(&mut self, layout: &CsvLayout) -> Fallible<(), Failure> {
        self.sink.csv_header(layout);
        let (mut records, width) = (Records::new(&self.block.text, layout.dialect), layout.names.len());
        let may_repeat_header = width > 1 && layout.evidence == HeaderEvidence::Present;
        while records.advance() {
            let fields = &records.fields;
            let is_regular = records.fault.is_none()
                && fits(fields, width)
                && !records.spans_rows()
                && !(layout.has_comments && is_marked_comment(records.source()));
            if !is_regular {
                self.irregular_csv_record(layout, &records).map_err(|message| {
                    // An escaped line break is at the end of the preceding line.
                    let start = self.block.text.floor_char_boundary(records.start.saturating_sub(3));
                    let source = &self.block.text[start..records.end];
                    let alternatives = self.options.list_alternative_quotings(source, layout.dialect.separator);
                    Failure { message, alternatives }
                })?;
            } else if may_repeat_header && fields[0] == layout.names[0] && fields[..width] == layout.names[..] {
                self.irregularities.repeated_header_count += 1;
            } else {
                self.sink.csv_record(&fields[..width], &records.quoted)?;
            }
        }
        Ok(())
    }

    fn irregular_csv_record(&mut self, layout: &CsvLayout, records: &Records) -> Fallible {
        let (fields, source, width) = (&records.fields, records.source(), layout.names.len());
        // The last row of a truncated file is short too, but has no line ending. Nor has one whose line break is escaped.
        let is_complete = source.strip_suffix(['\n', '\r']).is_some_and(|line| !line.ends_with('\\'))
            || self.options.pad_short_rows
            || layout.unnamed.get(fields.len()..).is_some_and(|omitted| !omitted.contains(&false));
        let is_unmarked_comment =
            fields.len() == 1 && source.strip_prefix('#').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        match records.fault {
            // Which rows such a quote has swallowed is unknown, so they cannot be counted as skipped.
            Some(fault) => return Err(self.error(records.start, fault)),
            None if records.spans_rows() => return Err(self.error(records.start, STRAY_QUOTES)),
            None if *fields == [""] => {}
            None if is_marked_comment(source) || is_unmarked_comment => self.irregularities.comment_count += 1,
            None if is_complete && (layout.min_width..width).contains(&fields.len()) => {
                let omits_named_field = layout.unnamed[fields.len()..].contains(&false);
                self.irregularities.padded_row_count += usize::from(omits_named_field && !self.options.pad_short_rows);
                self.sink.csv_record(fields, &records.quoted)?;
            }
            None => {
                let first_row = if layout.evidence == HeaderEvidence::Absent { "first row" } else { "header" };
                let remedy = match fields.len() < width {
                    true => "--pad-short-rows reads omitted trailing fields as null; ",
                    false if width == 1 => "--delimiter sets the delimiter; ",
                    false => "",
                };
                let cause = format!("{} fields, but the {first_row} has {width}", fields.len());
                self.bad_row_with_remedy(records.start, &cause, remedy)?;
            }
        }
        Ok(())
    }

    fn json_lines(&mut self, record_path: &[String]) -> Fallible {
        let (text, mut parser, mut start) = (self.block.text.as_str(), Parser::default(), 0);
        for end in memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]) {
            let mut line = text[start..end].trim_ascii();
            while !line.is_empty() {
                let record = match parser.parse(line) {
                    Ok(record) => record,
                    Err(fault) => {
                        self.bad_row(start, &fault.cause)?;
                        break;
                    }
                };
                // Concatenated files may lack the line break between two records.
                line = line[record.length..].trim_ascii_start();
                if !line.is_empty() && !line.starts_with('{') {
                    self.bad_row(start, "invalid JSON: text follows the record")?;
                    break;
                }
                self.json_value(start, &record, record_path)?;
            }
            start = end + 1;
        }
        Ok(())
    }

    /// Without lines there is no place to go on from, so broken syntax cannot be skipped.
    fn json_document(&mut self, layout: &JsonLayout) -> Fallible {
        let is_array = layout.framing == Framing::Array;
        let (text, mut parser) = (self.block.text.as_str(), Parser::default());
        let (mut rest, mut follows_record) = (text.trim_ascii_start(), !self.block.is_first);
        let offset = |rest: &str| text.len() - rest.len();
        while !rest.is_empty() {
            if is_array && let Some(after) = rest.strip_prefix(']') {
                if let Some(envelope) = &layout.envelope {
                    return envelope.check_suffix(rest).map_err(|cause| self.error(offset(rest), &cause));
                }
                let after = after.trim_ascii_start();
                return if after.is_empty() {
                    Ok(())
                } else {
                    Err(self.error(offset(after), "text follows the array"))
                };
            }
            if is_array && follows_record {
                let missing = || self.error(offset(rest), "invalid JSON: expected `,` or `]`");
                rest = rest.strip_prefix(',').ok_or_else(missing)?.trim_ascii_start();
            }
            let located = |Fault { at, cause }| self.error(offset(rest) + at, &cause);
            let record = parser.parse(rest).map_err(located)?;
            self.json_value(offset(rest), &record, &layout.record_path)?;
            (rest, follows_record) = (rest[record.length..].trim_ascii_start(), true);
        }
        if is_array && self.block.is_last { Err(self.error(text.len(), "the array never closes")) } else { Ok(()) }
    }

    /// Passes on a top-level value, or the records at `record_path` in it.
    #[inline]
    fn json_value(&mut self, at: usize, record: &Record, record_path: &[String]) -> Fallible {
        if record_path.is_empty() {
            return self.json_record(at, record.value, Some(record.layout));
        }
        match record.value.descend(record_path) {
            Some(array) if array.token().kind == Kind::Array => {
                array.children().try_for_each(|item| self.json_record(at, item, None))
            }
            Some(value) => self.json_record(at, value, None),
            None => self.bad_row(at, &format!("the document has no member {} (--json-path)", record_path.join("."))),
        }
    }

    /// Records with the same `layout` have the same names at the same offsets.
    #[inline]
    fn json_record(&mut self, at: usize, value: Json, layout: Option<usize>) -> Fallible {
        match value.token().kind {
            Kind::Object => {}
            // A dump of a Kafka topic has `null` for each tombstone.
            Kind::Null => return Ok(()),
            _ => return self.bad_row(at, NOT_AN_OBJECT),
        }
        if std::mem::replace(&mut self.layout, layout) != layout || layout.is_none() {
            self.sink.json_layout(value).map_err(|cause| self.error(at, &cause))?;
        }
        self.sink.json_record(value).map_err(|cause| self.error(at, &cause))
    }

    fn bad_row(&mut self, at: usize, cause: &str) -> Fallible {
        self.bad_row_with_remedy(at, cause, "")
    }

    fn bad_row_with_remedy(&mut self, at: usize, cause: &str, remedy: &str) -> Fallible {
        if !self.options.skip_bad_rows {
            return Err(self.error(at, &format!("{cause} ({remedy}--skip-bad-rows skips such rows)")));
        }
        let Irregularities { skipped_row_count, first_skipped_lines, .. } = &mut self.irregularities;
        *skipped_row_count += 1;
        first_skipped_lines.extend((*skipped_row_count <= SHOWN_SKIPS).then(|| line(self.block, at)));
        Ok(())
    }

    fn error(&self, at: usize, cause: &str) -> String {
        format!("line {}: {cause}", line(self.block, at))
    }
}

fn line(block: &Block, at: usize) -> usize {
    block.lines.after(&block.text[..block.text.floor_char_boundary(at)])
}
