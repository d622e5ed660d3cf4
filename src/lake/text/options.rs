//! The settings that control how CSV and JSON files are read.

use datafusion::common::{Result, config_datafusion_err, config_err};
use encoding_rs::Encoding;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::date::DateOrder;
use super::dialect::{Escape, Quoting};
use crate::Options;

/// Validated settings. `None` leaves a property to detection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::lake) struct TextOptions {
    pub(super) skip_bad_rows: bool,
    pub(super) pad_short_rows: bool,
    encoding: String,
    pub(super) header: Option<bool>,
    pub(super) delimiter: Option<u8>,
    /// The inner `None` disables quoting.
    quote: Option<Option<u8>>,
    /// The inner `None` disables escapes.
    escape: Option<Option<u8>>,
    /// The member names that lead from a JSON document to its records.
    pub(super) json_path: Option<Vec<String>>,
    pub(super) date_order: Option<DateOrder>,
    pub(super) has_decimal_comma: Option<bool>,
}

impl TextOptions {
    pub fn new(options: &Options) -> Result<Self> {
        let optional_byte = |name, text: &Option<String>| {
            let parse = |text: &str| match text {
                "" | "none" => Ok(None),
                _ => parse_byte(name, text).map(Some),
            };
            text.as_deref().map(parse).transpose()
        };
        let text_options = Self {
            skip_bad_rows: options.skip_bad_rows,
            pad_short_rows: options.pad_short_rows,
            encoding: options.encoding.clone(),
            header: options.header,
            delimiter: options.delimiter.as_deref().map(|text| parse_byte("delimiter", text)).transpose()?,
            quote: optional_byte("quote", &options.quote)?,
            escape: optional_byte("escape", &options.escape)?,
            json_path: options.json_path.as_deref().map(parse_json_path),
            date_order: parse_choice("date_order", options.date_order.as_deref(), ["dmy", "mdy"])?
                .map(|is_day_first| if is_day_first { DateOrder::DayFirst } else { DateOrder::MonthFirst }),
            has_decimal_comma: parse_choice("decimal_mark", options.decimal_mark.as_deref(), [",", "."])?,
        };
        let Self { delimiter, escape, .. } = text_options;
        if delimiter.is_some() && [text_options.initial_quoting().quote, escape.flatten()].contains(&delimiter) {
            return config_err!("delimiter must differ from quote and escape");
        }
        text_options.encoding().map(|_| text_options)
    }

    pub(super) fn encoding(&self) -> Result<&'static Encoding> {
        let unknown = || config_datafusion_err!("'{}' is not a known encoding; try windows-1252", self.encoding);
        Encoding::for_label(self.encoding.as_bytes()).ok_or_else(unknown)
    }

    /// The quoting with which a file is parsed first.
    pub(super) fn initial_quoting(&self) -> Quoting {
        let quote = self.quote.unwrap_or(Some(b'"'));
        let escape = self.escape.flatten().filter(|&escape| Some(escape) != quote);
        Quoting {
            quote,
            escape: escape.map_or(Escape::None, Escape::Everywhere),
            is_assumed: self.quote.is_none() && self.escape.is_none(),
        }
    }

    /// The quotings to try after `record`, whose fields are split by `separator`, failed to parse.
    pub(super) fn list_alternative_quotings(&self, record: &str, separator: u8) -> Vec<Quoting> {
        let initial = self.initial_quoting();
        let escapes = match initial.escape {
            Escape::Everywhere(escape) => vec![Escape::InQuotes(escape)],
            _ if self.escape.is_none() && record.contains('\\') => {
                vec![Escape::InQuotes(b'\\'), Escape::Everywhere(b'\\')]
            }
            _ => Vec::new(),
        };
        // The TSV format has no quoting, although many writers apply that of CSV.
        let may_be_unquoted = self.quote.is_none() && separator == b'\t' && record.contains('"');
        let unquoted = may_be_unquoted.then_some(Quoting { quote: None, ..initial });
        escapes.into_iter().map(|escape| Quoting { escape, ..initial }).chain(unquoted).collect()
    }
}

fn parse_byte(name: &str, text: &str) -> Result<u8> {
    let code = text.strip_prefix("\\x").and_then(|digits| u8::from_str_radix(digits, 16).ok());
    match (text.as_bytes(), code) {
        (b"\\t" | b"tab", _) => Ok(b'\t'),
        (&[byte], _) | (_, Some(byte)) if byte.is_ascii() && !b"\0\r\n".contains(&byte) => Ok(byte),
        _ => config_err!("{name} must be one ASCII character, \\t or a code such as \\x01, but is '{text}'"),
    }
}

/// Returns whether `text` is the first of the two `choices`.
fn parse_choice(name: &str, text: Option<&str>, choices: [&str; 2]) -> Result<Option<bool>> {
    let parse = |text: &str| match choices.iter().position(|choice| choice.eq_ignore_ascii_case(text)) {
        Some(index) => Ok(index == 0),
        None => config_err!("{name} must be '{}' or '{}', but is '{text}'", choices[0], choices[1]),
    };
    text.map(parse).transpose()
}

/// Accepts `data.items`, the JSONPath `$.data.items[*]` and the JSON Pointer `/data/items`.
fn parse_json_path(text: &str) -> Vec<String> {
    if let Some(pointer) = text.strip_prefix('/') {
        return pointer.split('/').map(|name| name.replace("~1", "/").replace("~0", "~")).collect();
    }
    let path = text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])).unwrap_or(text);
    let names = path.trim_end_matches("[*]").trim_end_matches("[]").split('.');
    names.filter(|name| !name.is_empty()).map_into().collect()
}
