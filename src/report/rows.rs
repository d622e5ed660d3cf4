//! Results as Arrow tables.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::common::Result;
use schemars::generate::SchemaSettings;
use serde::Serialize;

use crate::ColumnProfile;
use crate::diff::Operation;
use crate::history::{Damage, LogEntry};
use crate::keys::{ForeignKey, Inclusion, UniqueKey};
use crate::output::{columns, instant, schema};
use crate::similarity::{Score, SimilarColumns};

/// A row of a table function's result.
pub trait Row: Serialize {
    /// The columns, which have the names of the fields.
    fn schema() -> SchemaRef;
}

/// The rows as the table that SQL gives.
pub fn to_batch<R: Row>(rows: &[R]) -> Result<RecordBatch> {
    let mut decoder = ReaderBuilder::new(R::schema()).with_strict_mode(true).build_decoder()?;
    decoder.serialize(rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(R::schema())))
}

/// The JSON Schema of what `lakediff diff --format json` prints.
pub fn json_schema() -> String {
    let mut schema =
        SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<Vec<Operation>>();
    schema.insert("title".to_owned(), "The operations between two versions of a lake".into());
    format!("{:#}\n", schema.as_value())
}

impl Row for Operation {
    fn schema() -> SchemaRef {
        let equality = columns(DataType::Utf8, ["left_table", "left_column", "right_table", "right_column", "kind"]);
        schema([
            columns(
                DataType::Utf8,
                ["op", "from_table", "from_column", "from_type", "to_table", "to_column", "to_type"],
            ),
            columns(DataType::new_list(DataType::Struct(Fields::from(equality)), true), ["join_on"]),
            columns(DataType::Utf8, ["condition", "transform", "basis"]),
            columns(DataType::Float64, ["confidence", "agreement"]),
            columns(DataType::Int64, ["rows_checked"]),
            columns(DataType::new_list(DataType::Utf8, true), ["alternatives"]),
            columns(DataType::Boolean, ["breaking"]),
            columns(DataType::Utf8, ["statement"]),
        ])
    }
}

impl Row for ColumnProfile {
    fn schema() -> SchemaRef {
        schema([
            columns(DataType::Utf8, ["table_name", "column_name", "data_type", "class"]),
            columns(DataType::Int64, ["rows", "nulls", "distinct_values"]),
            columns(DataType::Boolean, ["is_exact"]),
        ])
    }
}

fn score_columns() -> Vec<Field> {
    [columns(DataType::Utf8, ["measure"]), columns(DataType::Float64, ["value", "similarity"])].concat()
}

impl Row for Score {
    fn schema() -> SchemaRef {
        schema([score_columns()])
    }
}

impl Row for SimilarColumns {
    fn schema() -> SchemaRef {
        schema([columns(DataType::Utf8, ["table_a", "column_a", "table_b", "column_b"]), score_columns()])
    }
}

fn table_and_columns(table: &str, names: &str) -> Vec<Field> {
    [columns(DataType::Utf8, [table]), columns(DataType::new_list(DataType::Utf8, true), [names])].concat()
}

impl Row for UniqueKey {
    fn schema() -> SchemaRef {
        schema([table_and_columns("table_name", "columns")])
    }
}

impl Row for Inclusion {
    fn schema() -> SchemaRef {
        schema([columns(DataType::Utf8, ["child_table", "child_column", "parent_table", "parent_column"])])
    }
}

impl Row for ForeignKey {
    fn schema() -> SchemaRef {
        schema([
            table_and_columns("child_table", "child_columns"),
            table_and_columns("parent_table", "parent_columns"),
            columns(DataType::Float64, ["confidence", "inclusion"]),
        ])
    }
}

fn versions(name: &str) -> Vec<Field> {
    columns(DataType::new_list(DataType::Int64, true), [name])
}

impl Row for LogEntry {
    fn schema() -> SchemaRef {
        schema([
            columns(DataType::Int64, ["version"]),
            versions("parents"),
            columns(instant(), ["time"]),
            columns(DataType::Utf8, ["message"]),
        ])
    }
}

impl Row for Damage {
    fn schema() -> SchemaRef {
        schema([columns(DataType::Utf8, ["file", "cause"]), versions("versions")])
    }
}
