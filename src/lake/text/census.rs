//! Learns the columns of a text table from all of its records.

use std::borrow::Cow;
use std::collections::BTreeMap;

use datafusion::arrow::datatypes::Fields;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Fallible;
use super::csv_layout::CsvLayout;
use super::dialect::Quoting;
use super::header::FirstRows;
use super::json::Json;
use super::options::TextOptions;
use super::reconcile::{OtherColumn, Purpose, reconcile_members};
use super::records::Sink;
use super::shape::{self, MAX_FIELDS, Members, Shape, find_or_add};
use super::values::{Source, Values};
use crate::lake::{FieldPath, limits};
use crate::sensitive::{is_identifier, is_proper_name};

/// A batch of a wide table has fewer rows, so as to have about this many values.
const BATCH_VALUES: usize = 1 << 20;
const MIN_BLOCK_BYTES: usize = 1 << 12;
const MAX_BLOCK_BYTES: usize = 1 << 22;
/// A top-level field is rare if no more than one record in so many has it.
const RARE: u64 = 10;
/// This many rare top-level keys that look like the names of people are data.
const MIN_NAMES: usize = 8;
const OTHER_FIELDS: &str = "other_fields";

/// What some records have shown. The censuses of blocks merge into that of a file, and of a table.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Census {
    columns: IndexMap<String, Column>,
    records: u64,
    bytes: u64,
    /// The column and the offset of each member of the current JSON record.
    #[serde(skip)]
    layout: Vec<(usize, usize)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Column {
    shape: Shape,
    is_unnamed: bool,
    /// How many JSON records have this field.
    uses: u64,
}

/// The columns of a text table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TextTable {
    pub(super) columns: Members,
    /// Whether the last column is a map of the fields that have no column of their own.
    pub(super) has_other_fields: bool,
    pub(super) record_bytes: usize,
    /// The headings that some CSV files spell in another letter case, each with the name of its column.
    pub(super) aliases: BTreeMap<String, String>,
    /// By the identity of each CSV file that has another quoting than the initial one.
    pub(super) quotings: BTreeMap<u128, Quoting>,
    /// Those of the first CSV file.
    pub(in crate::lake) first_rows: Option<FirstRows>,
}

impl Census {
    pub(super) fn of_bytes(bytes: usize) -> Self {
        Self { bytes: bytes as u64, ..Self::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    pub fn merge(&mut self, other: &Self) -> Fallible {
        for (position, (name, more)) in other.columns.iter().enumerate() {
            let index = find_or_add(&mut self.columns, position, name);
            let known = &mut self.columns[index];
            known.shape.merge(&more.shape);
            known.is_unnamed |= more.is_unnamed;
            known.uses += more.uses;
        }
        self.records += other.records;
        self.bytes += other.bytes;
        if self.leaves() > limits::COLUMNS {
            // Maps of objects are otherwise found at the end.
            self.columns.values_mut().for_each(|column| column.shape.collapse_large_objects());
        }
        if self.leaves() > limits::COLUMNS { Err(limits::too_wide()) } else { Ok(()) }
    }

    fn leaves(&self) -> usize {
        self.columns.values().map(|column| column.shape.leaves()).sum()
    }

    /// Completes the census of a whole file.
    pub(super) fn finish_file(&mut self) {
        // Separators at the end of each line make no column.
        self.columns.retain(|_, column| !(column.is_unnamed && column.shape.data_type().is_null()));
        for column in self.columns.values_mut() {
            if let Shape::Scalar(values) = &mut column.shape {
                values.quoted_empty.field_count = self.records;
            }
        }
    }

    /// Merges each column that `aliases` has into the one that it stands for.
    pub(super) fn merge_aliases(&mut self, aliases: &BTreeMap<String, String>) {
        for (alias, name) in aliases {
            if let Some((more, known)) = self.columns.shift_remove(alias).zip(self.columns.get_mut(name)) {
                known.shape.merge(&more.shape);
            }
        }
    }

    pub(super) fn into_table(mut self, options: &TextOptions) -> TextTable {
        let is_rare = |column: &Column| column.uses == 1 || (1..=self.records / RARE).contains(&column.uses);
        let has_many_rare_fields = self.columns.values().filter(|column| is_rare(column)).count() > MAX_FIELDS;
        let is_rare_name = |name: &String, column: &Column| is_rare(column) && is_proper_name(name);
        let has_many_names =
            self.columns.iter().filter(|(name, column)| is_rare_name(name, column)).count() >= MIN_NAMES;
        // A JSON key that is data, and that not all records have, makes no column.
        let has_no_column = |name: &String, column: &Column| {
            (has_many_rare_fields && is_rare(column))
                || (has_many_names && is_rare_name(name, column))
                || ((1..self.records).contains(&column.uses) && is_identifier(name))
        };
        let has_other_fields = self.columns.iter().any(|(name, column)| has_no_column(name, column));
        if has_other_fields {
            let rare =
                self.columns.iter().filter(|(name, column)| has_no_column(name, column)).map(|(_, column)| column);
            let shape = Shape::map_of(rare.map(|column| &column.shape));
            let mut name = OTHER_FIELDS.to_owned();
            while self.columns.contains_key(&name) {
                name.push('_');
            }
            self.columns.retain(|name, column| !has_no_column(name, column));
            self.columns.insert(name, Column { shape, ..Column::default() });
        }
        let mut columns: Members = self.columns.into_iter().map(|(name, column)| (name, column.shape)).collect();
        for shape in columns.values_mut() {
            shape.collapse_large_objects();
            shape.settle(options);
        }
        let of_csv = columns.iter_mut().filter_map(|(name, shape)| match shape {
            Shape::Scalar(values) if values.is_csv() => Some((name, values)),
            _ => None,
        });
        Values::settle_csv(of_csv.collect(), options);
        let (aliases, quotings, first_rows) = Default::default();
        let record_bytes = (self.bytes / self.records.max(1)).max(1) as usize;
        TextTable { columns, has_other_fields, record_bytes, aliases, quotings, first_rows }
    }
}

impl Sink for Census {
    fn csv_header(&mut self, header: &CsvLayout) {
        let unknown = Shape::Scalar(Values::new(Source::Csv { separator: header.dialect.separator }));
        let columns = header.unnamed.iter().map(|&is_unnamed| Column { shape: unknown.clone(), is_unnamed, uses: 0 });
        self.columns = header.names.iter().cloned().zip(columns).collect();
    }

    fn csv_record(&mut self, fields: &[Cow<str>], quoted: &[usize]) -> Fallible {
        self.records += 1;
        for (column, text) in self.columns.values_mut().zip(fields) {
            match &mut column.shape {
                Shape::Scalar(values) if text.is_empty() => values.quoted_empty.empty_count += 1,
                Shape::Scalar(values) => values.observe(text),
                _ => {}
            }
        }
        for &index in quoted.iter().take_while(|&&index| index < fields.len()) {
            if let Shape::Scalar(values) = &mut self.columns[index].shape {
                values.quoted_empty.quoted_count += 1;
                values.quoted_empty.quoted_empty_count += u64::from(fields[index].is_empty());
            }
        }
        Ok(())
    }

    fn json_layout(&mut self, object: Json) -> Fallible {
        self.layout.clear();
        for (position, (offset, member)) in object.located_children().enumerate() {
            let index = find_or_add(&mut self.columns, position, &member.token().name);
            if index >= limits::COLUMNS {
                return Err(limits::too_wide());
            }
            self.layout.push((index, offset));
        }
        Ok(())
    }

    fn json_record(&mut self, object: Json) -> Fallible {
        self.records += 1;
        for &(index, offset) in &self.layout {
            let column = &mut self.columns[index];
            column.shape.observe(object.at(offset));
            column.uses += 1;
        }
        Ok(())
    }
}

impl TextTable {
    pub fn fields(&self) -> Fields {
        shape::fields(&self.columns)
    }

    /// What the type of a column was inferred from.
    pub fn values_at(&self, path: &FieldPath) -> Option<&Values> {
        self.columns.get(&path.column)?.at(&path.steps)
    }

    /// Returns the indices of the steps of `path` that are JSON keys which may be data.
    pub fn find_data_keys(&self, path: &FieldPath) -> Vec<usize> {
        self.columns.get(&path.column).map(|shape| shape.find_data_keys(&path.steps)).unwrap_or_default()
    }

    pub(in crate::lake) fn shapes(&self) -> impl Iterator<Item = (&String, &Shape)> {
        self.columns.iter()
    }

    /// Adapts the types to the columns of the table's other version.
    pub(in crate::lake) fn reconcile<'a>(
        &mut self,
        others: impl Iterator<Item = (&'a String, OtherColumn<'a>)>,
        purpose: Purpose,
    ) {
        reconcile_members(&mut self.columns, others, purpose);
    }

    /// The name of the map that holds the rare fields, if there are too many for a column each.
    pub fn other_fields(&self) -> Option<&String> {
        self.columns.keys().last().filter(|_| self.has_other_fields)
    }

    /// So much text makes one batch.
    pub(super) fn block_bytes(&self, batch_rows: usize) -> usize {
        let leaves: usize = self.columns.values().map(Shape::leaves).sum();
        let rows = batch_rows.min(BATCH_VALUES / leaves.max(1));
        rows.saturating_mul(self.record_bytes).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES)
    }
}
