//! Rows as text and as files, whatever they are about.

mod copy;
mod csv;
mod file;
mod json;
mod temporal;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::common::Result;
use itertools::Itertools;

pub(crate) use self::copy::CheckJsonCopy;
pub(crate) use self::csv::encode_csv;
pub use self::csv::to_csv;
#[cfg(feature = "cli")]
pub(crate) use self::csv::to_verbatim_csv;
pub use self::file::TableFormat;
pub(crate) use self::file::TableWriter;
pub use self::json::{JsonWriter, to_json};
pub(crate) use self::json::{json_objects, mark_as_raw_json};
use self::temporal::FORMAT_OPTIONS;
pub(crate) use self::temporal::create_formatter;
use crate::error::one_line;

/// A table with ruled lines. Its values cannot steer a terminal.
pub fn to_text(batches: &[RecordBatch]) -> Result<String> {
    let table = pretty_format_batches_with_options(batches, &FORMAT_OPTIONS.with_null("NULL"))?;
    Ok(table.to_string().lines().map(one_line).join("\n"))
}

pub(crate) fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Second, Some("+00:00".into()))
}

pub(crate) fn columns<const N: usize>(data_type: DataType, names: [&str; N]) -> Vec<Field> {
    names.map(|name| Field::new(name, data_type.clone(), true)).into()
}

pub(crate) fn schema<const N: usize>(groups: [Vec<Field>; N]) -> SchemaRef {
    Arc::new(Schema::new(groups.concat()))
}
