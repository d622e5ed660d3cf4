//! Spells names and values as SQL, for the transforms, conditions and views that people read.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::quote_identifier;
use datafusion::sql::sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS};

use crate::lake::Step;
use crate::planner::{Cell, Column, Content};

/// An expression and its type.
pub(super) struct Operand {
    pub sql: String,
    pub data_type: DataType,
}

impl Operand {
    pub fn new(sql: String, column: &Column) -> Self {
        Self { sql, data_type: column.data_type.clone() }
    }

    /// The column by its name. Inside a list, that is the name of one item.
    pub fn of(column: &Column) -> Self {
        let step = |step: &Step| match step {
            Step::Field(field) => format!(".{}", name(field)),
            Step::Items => "[]".to_owned(),
        };
        Self::new(name(&column.path.column) + &column.path.steps.iter().map(step).collect::<String>(), column)
    }

    pub fn as_text(&self) -> String {
        self.cast_unless(self.data_type.is_string(), "VARCHAR")
    }

    pub fn as_number(&self) -> String {
        self.cast_unless(self.data_type.is_numeric(), "DOUBLE")
    }

    pub fn as_instant(&self) -> String {
        self.cast_unless(self.data_type.is_temporal(), "TIMESTAMP")
    }

    fn cast_unless(&self, fits: bool, sql_type: &str) -> String {
        if fits { self.sql.clone() } else { format!("CAST({} AS {sql_type})", self.sql) }
    }
}

/// Quoted only if it must be.
pub(super) fn name(name: &str) -> String {
    let keyword = ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).map(|index| ALL_KEYWORDS_INDEX[index]);
    match keyword {
        Ok(keyword) if RESERVED_FOR_COLUMN_ALIAS.contains(&keyword) => quoted_name(name),
        _ => quote_identifier(name).into_owned(),
    }
}

pub(super) fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A value of a column of this type.
pub(super) fn literal(cell: &Cell, data_type: &DataType) -> String {
    match (cell.spelled(), &cell.content) {
        (None, _) => "NULL".to_owned(),
        (Some(text), Content::Boolean(_) | Content::Number(_)) if !data_type.is_string() => text.into_owned(),
        (Some(text), _) => string(&text),
    }
}
