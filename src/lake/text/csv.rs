//! Splits CSV into records.
//!
//! Fields are slices of the text, since copying them would cost more than finding their types.
//! A property test holds the result to that of the `csv` crate.

use std::borrow::Cow;

use super::dialect::{Dialect, Escape};
use super::header::is_number;
use super::marks::Marks;
use crate::lake::limits;

const SAMPLED_ROWS: usize = 100;
/// Stands for the quote in a dialect that has none. UTF-8 never contains it.
const NO_QUOTE: u8 = 0xff;
const UNCLOSED: &str = "a quote opens and never closes";

/// A record from the start of a file.
pub(super) struct Row<'a> {
    pub start: usize,
    pub end: usize,
    pub fields: Vec<Cow<'a, str>>,
    /// Whether its first field is quoted.
    pub is_quoted: bool,
    pub fault: Option<&'static str>,
}

/// Returns the first rows of `text` that are not blank.
pub(super) fn sample_rows(text: &str, dialect: Dialect) -> Vec<Row<'_>> {
    let mut records = Records::new(text, dialect);
    let next_row = || {
        records.advance().then(|| Row {
            start: records.start,
            end: records.end,
            // A record with a fault may have no field.
            fields: if records.fields.is_empty() { vec!["".into()] } else { records.fields.clone() },
            is_quoted: records.quoted.first() == Some(&0),
            fault: records.fault,
        })
    };
    std::iter::from_fn(next_row).take(SAMPLED_ROWS).collect()
}

/// Where the last whole record of `text` ends.
pub(super) fn last_record_end(text: &str, dialect: Dialect) -> Option<usize> {
    let (bytes, quote) = (text.as_bytes(), dialect.quoting.quote.unwrap_or(NO_QUOTE));
    let (inner_escape, outer_escape) = dialect.quoting.escapes();
    let starts_field = |at: usize| {
        let before = bytes[..at].iter().rposition(|&byte| !(dialect.is_padded && byte == b' '));
        before.is_none_or(|before| {
            [dialect.separator, b'\n', b'\r'].contains(&bytes[before]) && !is_escaped(bytes, before, outer_escape)
        })
    };
    let (mut quotes, mut unquoted, mut start) = (Marks::new(text, [quote]), Vec::new(), 0);
    while let Some(opening) = quotes.find(|&at| starts_field(at)) {
        unquoted.push(start..opening);
        start = find_closing_quote(bytes, &mut quotes, quote, inner_escape).map_or(bytes.len(), |close| close.at);
    }
    unquoted.push(start..bytes.len());
    unquoted.into_iter().rev().find_map(|span| {
        let mut ends = memchr::memchr2_iter(b'\n', b'\r', &bytes[span.clone()]).map(|offset| span.start + offset);
        Some(ends.rfind(|&at| !is_escaped(bytes, at, outer_escape))? + 1)
    })
}

/// Whether an odd number of `escape` characters precede the byte at the offset `at`.
#[inline]
fn is_escaped(bytes: &[u8], at: usize, escape: Option<u8>) -> bool {
    escape.is_some_and(|escape| bytes[..at].iter().rev().take_while(|&&byte| byte == escape).count() % 2 == 1)
}

/// The quote that ends a quoted field, and what preceded it there.
#[derive(Default)]
struct ClosingQuote {
    at: usize,
    has_doubled_quote: bool,
    has_line_break: bool,
}

#[inline]
fn find_closing_quote(
    bytes: &[u8],
    marks: &mut impl Iterator<Item = usize>,
    quote: u8,
    escape: Option<u8>,
) -> Option<ClosingQuote> {
    let mut close = ClosingQuote::default();
    loop {
        close.at = marks.next()?;
        if bytes[close.at] != quote || is_escaped(bytes, close.at, escape) {
            close.has_line_break |= matches!(bytes[close.at], b'\n' | b'\r');
        } else if bytes.get(close.at + 1) == Some(&quote) {
            close.has_doubled_quote = true;
            marks.next();
        } else {
            return Some(close);
        }
    }
}

/// The number of fields up to the last that is not blank.
pub(super) fn span(fields: &[impl AsRef<str>]) -> usize {
    fields.iter().rposition(|field| !field.as_ref().trim_ascii().is_empty()).map_or(0, |last| last + 1)
}

/// Whether a record has `width` fields, apart from blank ones at its end.
pub(super) fn fits(fields: &[impl AsRef<str>], width: usize) -> bool {
    fields.len() == width || (fields.len() > width && span(fields) <= width)
}

/// A cursor over the records of a text.
pub(super) struct Records<'a> {
    text: &'a str,
    dialect: Dialect,
    quote: u8,
    marks: Marks<'a, 4>,
    /// The offset of the current record.
    pub start: usize,
    /// The offset of the next.
    pub end: usize,
    pub fields: Vec<Cow<'a, str>>,
    /// The indices of the quoted fields.
    pub quoted: Vec<usize>,
    /// Whether a quoted field has a line break, and no doubled quote shows that the writer quotes.
    has_quoted_line_break: bool,
    /// What is wrong with the current record, if anything.
    pub fault: Option<&'static str>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, dialect: Dialect) -> Self {
        let quote = dialect.quoting.quote.unwrap_or(NO_QUOTE);
        let marks = Marks::new(text, [dialect.separator, quote, b'\n', b'\r']);
        let (fields, quoted, has_quoted_line_break, fault) = Default::default();
        Self { text, dialect, quote, marks, start: 0, end: 0, fields, quoted, has_quoted_line_break, fault }
    }

    /// The text of the current record, with its line ending.
    pub fn source(&self) -> &'a str {
        &self.text[self.start..self.end]
    }

    /// Whether the record is likelier several rows, two of which have a stray quote: ignoring quotes, each of its
    /// lines has all the fields, and starts with a number or is one of many that are separated by tabs.
    #[inline]
    pub fn spans_rows(&self) -> bool {
        self.has_quoted_line_break && self.dialect.quoting.is_assumed && self.fields.len() > 1 && {
            let separator = char::from(self.dialect.separator);
            let lines = || self.source().split(['\n', '\r']).filter(|line| !line.is_empty());
            let starts_with_number = |line: &str| line.split(separator).next().is_some_and(is_number);
            lines().count() > 1
                && lines().all(|line| line.split(separator).count() == self.fields.len())
                && (lines().all(starts_with_number) || (separator == '\t' && lines().count() + self.fields.len() > 4))
        }
    }

    /// Moves to the next record that is not blank, and says whether there is one.
    pub fn advance(&mut self) -> bool {
        while self.end < self.text.len() {
            (self.start, self.fault, self.has_quoted_line_break) = (self.end, None, false);
            self.fields.clear();
            self.quoted.clear();
            while self.take_plain_fields() && self.take_field() {}
            // Writers quote a null in a table of one column, to tell it from an empty line.
            let is_lone_null = self.fields.len() == 1 && !self.quoted.is_empty();
            if span(&self.fields) > 0 || is_lone_null || self.fault.is_some() {
                return true;
            }
        }
        false
    }

    /// Takes the fields before the next that needs a closer look, and says whether there is one.
    #[inline]
    fn take_plain_fields(&mut self) -> bool {
        if self.dialect.is_padded || matches!(self.dialect.quoting.escape, Escape::Everywhere(_)) {
            return true;
        }
        let (text, separator, quote, mut start) = (self.text, self.dialect.separator, self.quote, self.end);
        // A copy can stay in registers.
        let mut marks = self.marks;
        let goes_on = loop {
            let Some(end) =
                marks.peek().filter(|&at| text.as_bytes()[at] != quote && self.fields.len() < limits::COLUMNS)
            else {
                break true;
            };
            marks.next();
            self.fields.push(text[start..end].into());
            start = end + 1;
            if text.as_bytes()[end] != separator {
                break false;
            }
        };
        (self.marks, self.end) = (marks, start);
        goes_on
    }

    /// Says whether another field follows.
    fn take_field(&mut self) -> bool {
        let (bytes, mut start) = (self.text.as_bytes(), self.end);
        while self.dialect.is_padded && bytes.get(start) == Some(&b' ') {
            start += 1;
        }
        let end = if bytes.get(start) == Some(&self.quote) {
            self.take_quoted(start)
        } else {
            let end = self.field_end();
            self.push(self.unescape(&self.text[start..end], self.dialect.quoting.escapes().1, false));
            end
        };
        self.end = bytes.len().min(end + 1);
        bytes.get(end) == Some(&self.dialect.separator)
    }

    fn take_quoted(&mut self, start: usize) -> usize {
        self.marks.next();
        let (bytes, escape) = (self.text.as_bytes(), self.dialect.quoting.escapes().0);
        let Some(close) = find_closing_quote(bytes, &mut self.marks, self.quote, escape) else {
            self.fault = Some(UNCLOSED);
            return self.text.len();
        };
        let (inside, end) = (&self.text[start + 1..close.at], self.field_end());
        if self.text[close.at + 1..end].trim_ascii().is_empty() {
            self.has_quoted_line_break |= close.has_line_break && !close.has_doubled_quote;
            self.quoted.extend((self.fields.len() < limits::COLUMNS).then_some(self.fields.len()));
            self.push(self.unescape(inside, escape, close.has_doubled_quote));
        } else if close.has_line_break {
            // Two stray quotes would otherwise swallow the rows between them.
            self.fault = Some("a quote opens, and closes in the middle of a field on a later line");
        } else if escape.is_none() && self.dialect.quoting.is_assumed && inside.ends_with('\\') {
            self.fault = Some("a backslash precedes a quote in a quoted field; set --escape to a backslash or to none");
        } else {
            // The writer did not quote, and this text happens to start with a quotation.
            self.push(self.text[start..end].into());
        }
        end
    }

    /// Removes `escape` where it precedes a character of the syntax, and undoubles quotes if `has_doubled_quote`.
    #[inline]
    fn unescape(&self, text: &'a str, escape: Option<u8>, has_doubled_quote: bool) -> Cow<'a, str> {
        if !has_doubled_quote && escape.is_none_or(|escape| !text.as_bytes().contains(&escape)) {
            return text.into();
        }
        let (bytes, mut unescaped, mut start, mut at) = (text.as_bytes(), String::with_capacity(text.len()), 0, 0);
        let is_everywhere = matches!(self.dialect.quoting.escape, Escape::Everywhere(_));
        let is_syntax = |byte: u8| {
            byte == self.quote
                || Some(byte) == escape
                || (is_everywhere && [self.dialect.separator, b'\n', b'\r'].contains(&byte))
        };
        while let Some(offset) = memchr::memchr2(self.quote, escape.unwrap_or(self.quote), &bytes[at..]) {
            at += offset + 1;
            let is_prefix = |&next: &u8| match bytes[at - 1] == self.quote {
                true => has_doubled_quote && next == self.quote,
                false => is_syntax(next),
            };
            if bytes.get(at).is_some_and(is_prefix) {
                unescaped.push_str(&text[start..at - 1]);
                (start, at) = (at, at + 1);
            }
        }
        (unescaped + &text[start..]).into()
    }

    #[inline]
    fn field_end(&mut self) -> usize {
        let (bytes, quote, escape) = (self.text.as_bytes(), self.quote, self.dialect.quoting.escapes().1);
        self.marks.find(|&at| bytes[at] != quote && !is_escaped(bytes, at, escape)).unwrap_or(bytes.len())
    }

    #[inline]
    fn push(&mut self, field: Cow<'a, str>) {
        // One too many shows that the record is too wide, and a line of commas takes no memory.
        if self.fields.len() <= limits::COLUMNS {
            self.fields.push(field);
        } else if !field.is_empty() {
            self.fault = Some("the row has too many fields");
        }
    }
}
