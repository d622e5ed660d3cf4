//! Decides whether `""` in a CSV file is an empty string or a null.
//!
//! PostgreSQL, Spark and DuckDB quote an empty string to tell it from a null. A writer that quotes every field, or
//! every text, writes a null in the same way.

use serde::{Deserialize, Serialize};

/// How the fields of one column are quoted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct QuotedEmpty {
    pub field_count: u64,
    pub quoted_count: u64,
    /// Quoted or not.
    pub empty_count: u64,
    pub quoted_empty_count: u64,
    is_string: bool,
}

impl QuotedEmpty {
    pub fn merge(&mut self, other: Self) {
        self.field_count += other.field_count;
        self.quoted_count += other.quoted_count;
        self.empty_count += other.empty_count;
        self.quoted_empty_count += other.quoted_empty_count;
    }

    /// Whether the writer of a table quotes empty strings only. Each column comes with whether its type is not text.
    pub fn is_string_in_table(columns: Vec<(Self, bool)>) -> bool {
        let is_selective = |&(column, is_typed): &(Self, bool)| {
            column.has_unquoted_empty() || (!is_typed && column.quoted_count < column.field_count)
        };
        // In a table of one column, writers quote a null to tell it from an empty line.
        columns.len() > 1
            && columns.iter().any(is_selective)
            && !columns.iter().any(|(column, is_typed)| *is_typed && column.quoted_empty_count > 0)
    }

    pub fn settle(&mut self, is_string_in_table: bool) {
        self.is_string = is_string_in_table && self.quoted_empty_count > 0;
    }

    /// Follows a version that reads `""` as null, unless this one has a null of another form.
    pub fn reconcile(self, other: Self) -> Self {
        let is_null_in_other = other.quoted_empty_count > 0 && !other.is_string;
        Self { is_string: self.is_string && (!is_null_in_other || self.has_unquoted_empty()), ..self }
    }

    pub fn is_string(self) -> bool {
        self.is_string
    }

    fn has_unquoted_empty(self) -> bool {
        self.empty_count > self.quoted_empty_count
    }
}
