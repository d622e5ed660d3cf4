//! What one pass over a table has shown of it.

use std::fmt::{self, Display, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use lakediff_udfs::sketch::{DomainClass, Kind, Sketch};

use crate::lake::{FieldPath, Table};

const MAX_LABELS: usize = 32;
const MIN_LABEL_ROWS: u64 = 10;

#[derive(Debug)]
pub(crate) struct Profile {
    pub table: Arc<Table>,
    pub rows: u64,
    pub columns: Vec<ColumnRef>,
}

pub(crate) type ColumnRef = Arc<Column>;

/// A leaf of one version of a table. It equals only itself.
#[derive(Debug)]
pub(crate) struct Column {
    pub table: Arc<Table>,
    pub position: usize,
    pub path: FieldPath,
    pub name: String,
    pub data_type: DataType,
    /// Those of the table, or the items of a path through lists.
    pub rows: u64,
    pub sketch: Sketch,
    pub class: DomainClass,
    pub kind: Option<Kind>,
    pub distinct: f64,
}

impl Profile {
    pub fn paths(&self) -> Vec<FieldPath> {
        self.columns.iter().map(|column| column.path.clone()).collect()
    }

    pub fn column(&self, name: &str) -> Option<&ColumnRef> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn has(&self, column: &Column) -> bool {
        self.columns.get(column.position).is_some_and(|own| **own == *column)
    }
}

impl Column {
    pub(super) fn new(
        table: Arc<Table>,
        position: usize,
        path: FieldPath,
        data_type: DataType,
        rows: u64,
        sketch: Sketch,
    ) -> ColumnRef {
        let (name, class, kind, distinct) = (path.to_string(), sketch.class(), sketch.kind(), sketch.distinct());
        Arc::new(Self { table, position, path, name, data_type, rows, sketch, class, kind, distinct })
    }

    /// The mean number of rows that have one value.
    pub fn fan_out(&self) -> f64 {
        self.sketch.values() as f64 / self.distinct.max(1.0)
    }

    /// Unique, but for a few dirty rows.
    pub fn is_unique(&self) -> bool {
        self.fan_out() <= 1.05
    }

    pub fn is_number(&self) -> bool {
        self.kind.is_some_and(Kind::is_number)
    }

    /// Whether an unrelated column is unlikely to have the same values, as it may with flags,
    /// counters and other small numbers.
    pub fn is_distinctive(&self) -> bool {
        match (self.kind, self.sketch.range()) {
            (Some(Kind::Whole), Some([least, greatest])) => greatest - least > 10.0 * self.distinct,
            (Some(Kind::Text), _) => self.distinct > 2.0 || self.sketch.lengths().is_some_and(|[least, _]| least > 1),
            (None | Some(Kind::Boolean), _) => false,
            _ => true,
        }
    }

    /// Whether its values are so few and so common that each stands for a group of rows.
    pub fn has_labels(&self) -> bool {
        let counts = self.sketch.sample();
        counts.len() <= MAX_LABELS && counts.iter().all(|&(_, rows)| rows >= MIN_LABEL_ROWS)
    }

    pub fn null_share(&self) -> f64 {
        1.0 - self.sketch.values() as f64 / self.rows.max(1) as f64
    }

    pub fn is_in_table_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.table, &other.table)
    }
}

/// Hides the JSON keys that may be data, as it goes into explanations and messages.
impl Display for Column {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.table.name, self.table.format_path_for_report(&self.path))
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Column {}

impl Hash for Column {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}
