//! Reads the values of a text table as its files have them, for a conversion to another text format.

use super::census::TextTable;
use super::shape::Shape;
use crate::lake::Table;

/// The values that are read as text, and not parsed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verbatim {
    /// Dates and timestamps, whose types keep neither the format nor the zone offset.
    Dates,
    /// All members of a JSON record, each as JSON text.
    Json,
}

impl TextTable {
    pub fn to_verbatim(&self, verbatim: Verbatim) -> Self {
        let mut table = self.clone();
        let member_count = table.columns.len() - usize::from(table.has_other_fields);
        for (index, shape) in table.columns.values_mut().enumerate() {
            match verbatim {
                Verbatim::Json if index < member_count => *shape = Shape::RawJson,
                _ => keep_dates_as_text(shape),
            }
        }
        table
    }
}

impl Table {
    /// Whether `column` is read as JSON text, as after [`Verbatim::Json`].
    pub(crate) fn is_raw_json(&self, column: &str) -> bool {
        matches!(self.text().and_then(|table| table.columns.get(column)), Some(Shape::RawJson))
    }
}

fn keep_dates_as_text(shape: &mut Shape) {
    match shape {
        Shape::Scalar(values) if values.date_spelling().is_some() => values.keep_as_text(),
        Shape::List(inner) | Shape::Map(inner) => keep_dates_as_text(inner),
        Shape::Object(members, _) => members.values_mut().for_each(keep_dates_as_text),
        _ => {}
    }
}
