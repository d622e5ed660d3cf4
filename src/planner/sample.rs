//! Bounded samples of a table's rows.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Cell, Column, ColumnRef, combine};
use crate::lake::FieldPath;

/// Asks for the distinct rows whose keys have the smallest hashes, all the rows of each such key.
///
/// Two tables that are sampled by the same key yield rows that belong together, which two random
/// samples would not.
#[derive(Clone, Debug)]
pub(crate) struct SampleRequest {
    pub key: Vec<FieldPath>,
    /// If given, the hashes of the only keys to consider.
    pub wanted: Option<Vec<u64>>,
    /// If given, only the rows that have a value here are considered.
    pub filled: Option<FieldPath>,
    pub columns: Vec<FieldPath>,
    pub max_rows: usize,
}

impl SampleRequest {
    /// With no key, the whole row serves as one.
    pub fn new(key: Vec<FieldPath>, columns: Vec<FieldPath>, max_rows: usize) -> Self {
        let key = if key.is_empty() { columns.clone() } else { key };
        Self { key, wanted: None, filled: None, columns, max_rows }
    }
}

/// One column of a sample.
pub(crate) type Cells = Arc<[Cell]>;

/// Rows in an order that depends on their values alone.
#[derive(Debug)]
pub(crate) struct Sample {
    /// The hash of each row's key, in ascending order.
    pub(super) keys: Vec<u64>,
    pub(super) columns: HashMap<FieldPath, Cells>,
    /// Keys from here on were left out.
    pub ceiling: u64,
}

impl Sample {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether no row was left out for lack of room.
    pub fn is_complete(&self) -> bool {
        self.ceiling == u64::MAX
    }

    /// How many rows, from the first, have a key below `ceiling`.
    pub fn rows_below(&self, ceiling: u64) -> usize {
        self.keys.partition_point(|&key| key < ceiling)
    }

    /// The hash by which a request for this key would know the row.
    pub fn key_of(&self, key: &[ColumnRef], row: usize) -> u64 {
        key.iter().map(|column| self.cells(column)[row].hash).reduce(combine).unwrap_or_default()
    }

    /// The cells of a column that the request named.
    pub fn cells(&self, column: &Column) -> &Cells {
        &self.columns[&column.path]
    }
}
