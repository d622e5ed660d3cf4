//! Merges the footers of a Parquet table's files into the table's columns.

use std::collections::{HashMap, HashSet};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use datafusion::common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Footer;
use super::timestamps::TimestampSummary;
use crate::lake::file::DataFile;
use crate::lake::schema::{merge, replace_field_leaf_types};
use crate::lake::{FieldPath, Step, limits};

/// The columns of a table that can or must be read in a special way.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::lake) struct ParquetTable {
    /// Those that every file stores as codes into a small dictionary.
    pub coded: HashSet<String>,
    /// Those that every file stores as 64-bit integers.
    int64: HashSet<String>,
    /// Those that are read as some file stores them, and then converted to the table's name and type.
    pub(super) converted: HashSet<String>,
    /// A store has encodings of its own.
    is_archived: bool,
}

impl ParquetTable {
    /// A type in which the column is quicker to decode than in its own.
    pub fn stored_type(&self, field: &Field) -> Option<DataType> {
        match *field.data_type() {
            _ if self.is_archived || self.converted.contains(field.name()) => None,
            DataType::Utf8View if self.coded.contains(field.name()) => {
                Some(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))
            }
            DataType::Decimal128(precision @ ..=18, scale) if self.int64.contains(field.name()) => {
                Some(DataType::Decimal64(precision, scale))
            }
            _ => None,
        }
    }

    /// The fields that hold the values of all the files.
    pub fn of_files(footers: &[(&DataFile, &Footer)]) -> Result<(Fields, Self)> {
        let fields = match footers.iter().map(|(_, footer)| &footer.fields).all_equal_value() {
            Ok(fields) => fields.clone(),
            Err(_) => merge_fields(footers)?,
        };
        let leaves = FieldPath::leaves(&Schema::new(fields.clone()));
        if leaves.len() > limits::COLUMNS {
            return Err(footers[0].0.error(format!("its table {}", limits::too_wide())));
        }
        let leaves: HashMap<_, _> = leaves.into_iter().collect();
        let by_name: HashMap<_, _> = fields.iter().map(|field| (field.name(), field)).collect();
        let all: HashSet<String> = fields.iter().map(|field| field.name().clone()).collect();
        let is_archived = footers.iter().any(|(file, _)| file.archived.is_some());
        let mut table = Self { coded: all.clone(), int64: all, converted: HashSet::new(), is_archived };
        for (file, footer) in footers {
            let is_float = |path: &&FieldPath| {
                let merged = leaves.get(path).or_else(|| {
                    let folded = fold_case(path);
                    leaves.iter().find(|(other, _)| fold_case(other) == folded).map(|(_, data_type)| data_type)
                });
                merged.is_some_and(DataType::is_floating)
            };
            if let Some(path) = footer.long_integers.iter().find(is_float) {
                return Err(file.error(format!("{path} may hold integers too long for the floats of the other parts")));
            }
            for field in &footer.fields {
                match by_name.get(field.name()) {
                    Some(merged) if is_cast_safe(field, merged) => {}
                    Some(_) => table.converted.extend([field.name().clone()]),
                    None => {
                        let folded = field.name().to_lowercase();
                        table
                            .converted
                            .extend(by_name.keys().filter(|name| name.to_lowercase() == folded).copied().cloned());
                    }
                }
            }
            table.converted.extend(footer.converted.iter().cloned());
            table.int64.retain(|name| !footer.not_int64.contains(name));
            table.coded.retain(|name| !footer.plain.contains(name));
        }
        Ok((fields, table))
    }
}

/// Returns whether DataFusion's own cast will do. It matches nested fields by position, and its errors quote values.
fn is_cast_safe(field: &FieldRef, merged: &FieldRef) -> bool {
    let is_plain_number = |data_type: &DataType| data_type.is_integer() || data_type.is_floating();
    field.data_type() == merged.data_type()
        || (is_plain_number(field.data_type()) && is_plain_number(merged.data_type()))
}

fn merge_fields(footers: &[(&DataFile, &Footer)]) -> Result<Fields> {
    let (file_fields, mut fields) = (erase_types_of_null_leaves(footers)?, Fields::empty());
    // Only a later file may show that two spellings of a name are two columns, which the second pass takes into account.
    for _ in 0..2 {
        for ((file, _), more) in footers.iter().zip(&file_fields) {
            fields = merge(&fields, more).map_err(|cause| file.error(cause))?;
        }
    }
    choose_timestamp_types(&fields, footers)
}

/// Returns the fields of each file, with the type `Null` for each all-null leaf that another file gives a type.
///
/// A writer that infers types guesses for a column without values: pandas makes it a float.
fn erase_types_of_null_leaves(footers: &[(&DataFile, &Footer)]) -> Result<Vec<Fields>> {
    let mut typed_paths = HashSet::new();
    if footers.iter().any(|(_, footer)| !footer.null_leaves.is_empty()) {
        for (_, footer) in footers {
            let leaves = FieldPath::leaves(&Schema::new(footer.fields.clone()));
            for (path, _) in leaves.iter().filter(|(path, leaf)| !leaf.is_null() && !footer.null_leaves.contains(path))
            {
                let mut prefix = fold_case(path);
                while typed_paths.insert(prefix.clone()) && prefix.steps.pop().is_some() {}
            }
        }
    }
    let erase_types = |(_, footer): &(&DataFile, &Footer)| {
        // A leaf that is null in every file keeps the first type that it has.
        replace_field_leaf_types(&footer.fields, |path, leaf| {
            let is_erased =
                !leaf.is_null() && footer.null_leaves.contains(path) && !typed_paths.insert(fold_case(path));
            is_erased.then_some(DataType::Null)
        })
    };
    footers.iter().map(erase_types).collect()
}

/// Replaces nanoseconds in `fields` where another file's values may lie outside their range.
fn choose_timestamp_types(fields: &Fields, footers: &[(&DataFile, &Footer)]) -> Result<Fields> {
    let timestamps = footers.iter().flat_map(|(_, footer)| &footer.timestamps);
    let summaries = timestamps.map(|(path, summary)| (fold_case(path), *summary)).into_grouping_map();
    let summaries = summaries.reduce(|merged, _, summary| TimestampSummary::merge(merged, summary));
    replace_field_leaf_types(fields, |path, leaf| {
        let DataType::Timestamp(TimeUnit::Nanosecond, zone) = leaf else { return None };
        let summary = summaries.get(&fold_case(path)).filter(|summary| !summary.fits_nanoseconds)?;
        let data_type = summary.choose_type(zone.clone());
        if data_type.is_string() {
            let file = &footers[0].0.shown;
            log::warn!(
                "{file}: {path} is read as text, as its parts have both nanoseconds and years outside 1677 to 2262"
            );
        }
        Some(data_type)
    })
}

fn fold_case(path: &FieldPath) -> FieldPath {
    let fold_step =
        |step: &Step| if let Step::Field(name) = step { Step::Field(name.to_lowercase()) } else { Step::Items };
    FieldPath { column: path.column.to_lowercase(), steps: path.steps.iter().map(fold_step).collect() }
}
