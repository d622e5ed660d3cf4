//! The options that override how CSV and JSON files are read.

use clap::Args;
use serde::Serialize;
use serde_json::Value;

/// Each field has the name of its setting.
#[derive(Args, Serialize)]
pub struct ReadingArguments {
    /// Skip the malformed rows of CSV and JSON files, and say so, instead of stopping
    #[arg(long)]
    skip_bad_rows: bool,
    /// The encoding of text files that have no byte-order mark; for one version, --old-encoding or --new-encoding
    #[arg(long, default_value = "utf-8")]
    encoding: String,
    /// Whether the first row of a CSV file is its header; also --old-header, --new-header [default: detected]
    #[arg(long, value_name = "BOOL")]
    header: Option<bool>,
    /// The field delimiter of CSV files; also --old-delimiter, --new-delimiter [default: detected]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// The escape character of CSV files, or none; also --old-escape, --new-escape [default: detected]
    #[arg(long, value_name = "CHAR")]
    escape: Option<String>,
    /// The quote character of CSV files, or none [default: "]
    #[arg(long, value_name = "CHAR")]
    quote: Option<String>,
    /// Read the trailing fields that a CSV row omits as null
    #[arg(long)]
    pad_short_rows: bool,
    /// The order of day and month in dates that could have either
    #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy"])]
    date_order: Option<String>,
    /// The decimal mark, . or , of numbers that could have either
    #[arg(long, value_name = "CHAR")]
    decimal_mark: Option<String>,
    /// The path to the records in JSON documents, such as data.items; also --old-json-path, --new-json-path
    #[arg(long, value_name = "PATH")]
    json_path: Option<String>,
    #[arg(long, hide = true)]
    old_encoding: Option<String>,
    #[arg(long, hide = true)]
    new_encoding: Option<String>,
    #[arg(long, hide = true)]
    old_header: Option<bool>,
    #[arg(long, hide = true)]
    new_header: Option<bool>,
    #[arg(long, hide = true)]
    old_delimiter: Option<String>,
    #[arg(long, hide = true)]
    new_delimiter: Option<String>,
    #[arg(long, hide = true)]
    old_escape: Option<String>,
    #[arg(long, hide = true)]
    new_escape: Option<String>,
    #[arg(long, hide = true)]
    old_json_path: Option<String>,
    #[arg(long, hide = true)]
    new_json_path: Option<String>,
}

impl ReadingArguments {
    /// Returns the name and the value of each setting that has one.
    pub fn to_settings(&self) -> impl Iterator<Item = (String, String)> {
        let fields =
            if let Ok(Value::Object(fields)) = serde_json::to_value(self) { fields } else { Default::default() };
        fields.into_iter().filter_map(|(name, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((name, text)),
            other => Some((name, other.to_string())),
        })
    }
}
