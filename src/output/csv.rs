//! Rows as CSV.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::csv::WriterBuilder;
use datafusion::common::Result;
use itertools::Itertools;
use lakediff_udfs::value::element_type;

use super::temporal::{create_formatter, has_extended_value};

/// CSV has no nesting, so lists and structs are written as they are displayed.
///
/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
pub fn to_csv(batch: &RecordBatch, with_header: bool) -> Result<Vec<u8>> {
    let flatten = |column: &ArrayRef| -> Result<ArrayRef> {
        if !column.data_type().is_nested()
            && !element_type(column.data_type()).is_string()
            && !has_extended_value(column)?
        {
            return Ok(Arc::clone(column));
        }
        let formatter = create_formatter(column, "")?;
        let texts = (0..column.len()).map(|row| inert(&formatter.value(row).to_string()).into_owned());
        Ok(Arc::new(StringArray::from_iter_values(texts)))
    };
    let columns = batch.columns().iter().map(flatten).collect::<Result<Vec<_>>>()?;
    let flat =
        RecordBatch::try_from_iter(batch.schema_ref().fields().iter().map(|field| inert(field.name())).zip(columns))?;
    let mut writer = WriterBuilder::new().with_header(with_header).build(Vec::new());
    writer.write(&flat)?;
    Ok(writer.into_inner())
}

/// Encodes `batch` as CSV for programs: text is not altered, and an empty string is quoted to distinguish it from null.
pub(crate) fn encode_csv(batch: &RecordBatch, delimiter: u8, with_header: bool) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    let write_field = |output: &mut Vec<u8>, index: usize, text: Option<&str>| {
        output.extend((index > 0).then_some(delimiter));
        let is_special = |byte: u8| byte == delimiter || b"\"\r\n".contains(&byte);
        match text {
            Some(text) if text.is_empty() || text.bytes().any(is_special) => {
                output.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
            }
            Some(text) => output.extend(text.bytes()),
            // Readers skip an empty line.
            None if batch.num_columns() == 1 => output.extend(b"\\N"),
            None => {}
        }
    };
    if with_header {
        for (index, field) in batch.schema_ref().fields().iter().enumerate() {
            write_field(&mut output, index, Some(field.name()));
        }
        output.push(b'\n');
    }
    let formatters: Vec<_> = batch.columns().iter().map(|column| create_formatter(column, "")).try_collect()?;
    let (nulls, mut text) = (batch.columns().iter().map(|column| column.logical_nulls()).collect_vec(), String::new());
    for row in 0..batch.num_rows() {
        for (index, (formatter, nulls)) in formatters.iter().zip(&nulls).enumerate() {
            text.clear();
            formatter.value(row).write(&mut text)?;
            write_field(&mut output, index, nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(&text));
        }
        output.push(b'\n');
    }
    Ok(output)
}

/// Returns CSV with every value unchanged, and whether it has text that a spreadsheet would run as a formula.
#[cfg(feature = "cli")]
pub(crate) fn to_verbatim_csv(batch: &RecordBatch, with_header: bool) -> Result<(Vec<u8>, bool)> {
    let is_formula = |text: &str| inert(text) != text;
    let mut has_formula = batch.schema_ref().fields().iter().any(|field| is_formula(field.name()));
    for column in batch.columns().iter().filter(|column| element_type(column.data_type()).is_string()) {
        let formatter = create_formatter(column, "")?;
        has_formula = has_formula || (0..column.len()).any(|row| is_formula(&formatter.value(row).to_string()));
    }
    Ok((encode_csv(batch, b',', with_header)?, has_formula))
}

/// A phone number, a negative amount or a handle stays as it is: it has no operator, call or link.
fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = match text.trim_start().as_bytes() {
        [b'=', _, ..] => true,
        [b'+' | b'-' | b'@', rest @ ..] => {
            let is_call = |[name, open]: &[u8; 2]| name.is_ascii_alphabetic() && *open == b'(';
            rest.iter().any(|byte| b"+*|!&=".contains(byte)) || rest.array_windows().any(is_call)
        }
        _ => false,
    };
    if is_formula { format!("'{text}").into() } else { text.into() }
}
