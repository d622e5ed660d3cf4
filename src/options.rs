//! The settings that `SET lakediff.<name>` changes.

use std::any::Any;
use std::fmt::Display;

use datafusion::common::{Result, config_err, config_namespace};
use datafusion::config::{ConfigEntry, ConfigExtension, ConfigField, ExtensionOptions, Visit};
use datafusion::prelude::SessionConfig;

config_namespace! {
    /// lakediff's settings, as an extension of DataFusion's.
    pub struct Options {
        /// Skip the malformed rows of CSV and JSON files, and say so, instead of stopping.
        pub skip_bad_rows: bool, default = false
        /// The encoding of text files that have no byte-order mark.
        pub encoding: String, default = "utf-8".to_owned()
        /// Whether the first row of a CSV file is its header. By default that is detected.
        pub header: Option<bool>, default = None
        /// The field delimiter of CSV files. By default it is detected.
        pub delimiter: Option<String>, default = None
        /// The quote character of CSV files, or `none`.
        pub quote: Option<String>, default = None
        /// The escape character of CSV files, or `none`. By default a backslash is detected.
        pub escape: Option<String>, default = None
        /// Read the trailing fields that a CSV row omits as null.
        pub pad_short_rows: bool, default = false
        /// `dmy` or `mdy`, for the dates that could have either order.
        pub date_order: Option<String>, default = None
        /// `.` or `,`, for the numbers in CSV files that could have either.
        pub decimal_mark: Option<String>, default = None
        /// The path to the records in JSON documents, such as `data.items`. By default it is detected.
        pub json_path: Option<String>, default = None
        /// `encoding` for the old one of two compared versions.
        pub old_encoding: Option<String>, default = None
        /// `encoding` for the new one of two compared versions.
        pub new_encoding: Option<String>, default = None
        /// `header` for the old one of two compared versions.
        pub old_header: Option<bool>, default = None
        /// `header` for the new one of two compared versions.
        pub new_header: Option<bool>, default = None
        /// `delimiter` for the old one of two compared versions.
        pub old_delimiter: Option<String>, default = None
        /// `delimiter` for the new one of two compared versions.
        pub new_delimiter: Option<String>, default = None
        /// `escape` for the old one of two compared versions.
        pub old_escape: Option<String>, default = None
        /// `escape` for the new one of two compared versions.
        pub new_escape: Option<String>, default = None
        /// `json_path` for the old one of two compared versions.
        pub old_json_path: Option<String>, default = None
        /// `json_path` for the new one of two compared versions.
        pub new_json_path: Option<String>, default = None
        /// Put the constants that could be personal or secret into reports.
        pub show_values: bool, default = false
        /// Where the lake's versions are kept, if not in its folder `.lakediff`.
        pub store: Option<String>, default = None
        /// How many rows of a table are compared one by one.
        pub sample_rows: usize, default = 2048
        /// How many tables are read side by side. By default that follows the cores, and is 16 on a cluster.
        pub tables_at_once: Option<usize>, default = None
        /// The least agreement above chance, from 0 to 1, of a rename, a split or a merge.
        pub rename_threshold: f64, default = 0.5
        /// The same for a rule that changed the values of a column.
        pub recode_threshold: f64, default = 0.7
        /// The same for a move.
        pub move_threshold: f64, default = 0.6
        /// The same for a copy, which needs more, as nothing is missing that would call for it.
        pub copy_threshold: f64, default = 0.8
    }
}

impl ConfigExtension for Options {
    const PREFIX: &'static str = "lakediff";
}

/// `extensions_options!` would list the settings without their prefix, which `SHOW` and other processes need.
impl ExtensionOptions for Options {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        ConfigField::set(self, key, value)
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let mut entries = Entries(Vec::new());
        self.visit(&mut entries, Self::PREFIX, "");
        entries.0
    }
}

struct Entries(Vec<ConfigEntry>);

impl Visit for Entries {
    fn some<V: Display>(&mut self, key: &str, value: V, description: &'static str) {
        self.0.push(ConfigEntry { key: key.to_owned(), value: Some(value.to_string()), description });
    }

    fn none(&mut self, key: &str, description: &'static str) {
        self.0.push(ConfigEntry { key: key.to_owned(), value: None, description });
    }
}

impl Options {
    pub(crate) fn of(config: &SessionConfig) -> Self {
        config.options().extensions.get::<Self>().cloned().unwrap_or_default()
    }

    /// Returns the settings of the old version and those of the new.
    pub(crate) fn split_by_version(self) -> [Self; 2] {
        let overrides = [
            (&self.old_encoding, self.old_header, &self.old_delimiter, &self.old_escape, &self.old_json_path),
            (&self.new_encoding, self.new_header, &self.new_delimiter, &self.new_escape, &self.new_json_path),
        ];
        overrides.map(|(encoding, header, delimiter, escape, json_path)| Self {
            encoding: encoding.as_ref().unwrap_or(&self.encoding).clone(),
            header: header.or(self.header),
            delimiter: delimiter.as_ref().or(self.delimiter.as_ref()).cloned(),
            escape: escape.as_ref().or(self.escape.as_ref()).cloned(),
            json_path: json_path.as_ref().or(self.json_path.as_ref()).cloned(),
            ..self.clone()
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let thresholds = [
            ("rename", self.rename_threshold),
            ("recode", self.recode_threshold),
            ("move", self.move_threshold),
            ("copy", self.copy_threshold),
        ];
        match thresholds.iter().find(|(_, value)| !(0.0..=1.0).contains(value)) {
            Some((name, value)) => config_err!("lakediff.{name}_threshold must be from 0 to 1, but is {value}"),
            None => Ok(()),
        }
    }
}
