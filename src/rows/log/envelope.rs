//! Finds the table's rows in Kafka Connect's `payload` and in Debezium's `before` and `after`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::{ident, lit};
use datafusion::prelude::DataFrame;

use super::LogRequest;
use crate::lake::FieldPath;
use crate::names;
use crate::planner::{AFTER, BEFORE, plain};
use crate::rows::columns::{self, Leaf};

/// The field in which Kafka Connect's JSON converter puts a record when it also writes the schema.
const PAYLOAD: &str = "payload";
const IMAGES: [&str; 2] = [BEFORE, AFTER];

/// If the records of `log` are wrapped in `payload`, returns them, and `request` without that prefix in its names.
pub(super) fn unwrap_payload(log: DataFrame, request: &LogRequest) -> Result<(DataFrame, LogRequest)> {
    let strip_prefix = |name: &String| name.strip_prefix("payload.").unwrap_or(name).to_owned();
    let has_column =
        |fields: &Fields, name: &str| !names::find(name, fields.iter().map(|field| field.name())).is_empty();
    let fields = log.schema().fields().clone();
    let log = match fields.find(PAYLOAD).map(|(_, field)| field.data_type()) {
        Some(DataType::Struct(inner))
            if !has_column(&fields, &request.operation) && has_column(inner, &strip_prefix(&request.operation)) =>
        {
            log.select(inner.iter().map(|field| ident(PAYLOAD).field(field.name().as_str()).alias(field.name())))?
        }
        Some(_) => return Ok((log, request.clone())),
        None => log,
    };
    let [key, order] = [&request.key, &request.order].map(|names| names.iter().map(strip_prefix).collect());
    Ok((log, LogRequest { key, order, operation: strip_prefix(&request.operation), ..request.clone() }))
}

/// Whether `log` has its rows in `before` and `after`, and `key` does not name other columns.
pub(super) fn is_envelope(log: &DataFrame, key: &[String]) -> bool {
    let fields = log.schema().fields();
    let image_types = IMAGES.iter().filter_map(|name| Some(fields.find(name)?.1.data_type())).collect::<Vec<_>>();
    let leaves = FieldPath::leaves(log.schema().as_arrow());
    !image_types.is_empty()
        && image_types.iter().all(|data_type| matches!(data_type, DataType::Struct(_) | DataType::Null))
        && columns::single(key, "", &leaves).ok().is_none_or(|key| IMAGES.contains(&key[0].0.column.as_str()))
}

/// Adds `before` or `after` as a null column if the log's writer omitted it.
pub(super) fn add_missing_images(log: DataFrame) -> Result<DataFrame> {
    IMAGES.iter().try_fold(log, |log, name| match log.schema().has_column_with_unqualified_name(name) {
        true => Ok(log),
        false => log.with_column(name, lit(ScalarValue::Null)),
    })
}

pub(super) fn strip_image_prefix(name: &str) -> &str {
    IMAGES.iter().find_map(|image| name.strip_prefix(image)?.strip_prefix('.')).unwrap_or(name)
}

/// Returns the output fields of the envelope, the fields of its `after`, and the leaves of both images.
///
/// An image that is null throughout the log takes the type of the other. If both are, as in a log of one truncate,
/// they have the `base_fields`, or else the `key` columns.
pub(super) fn resolve_images(log_fields: &Fields, base_fields: &Fields, key: &[String]) -> (Fields, Fields, Vec<Leaf>) {
    let make_plain = |fields: &Fields| fields.iter().map(|field| plain(field)).collect::<Fields>();
    let log_fields = make_plain(log_fields);
    let [before, after] = IMAGES.map(|name| match log_fields.find(name)?.1.data_type() {
        DataType::Struct(fields) => Some(fields.clone()),
        _ => None,
    });
    let after = after.or_else(|| before.clone()).unwrap_or_else(|| match base_fields.is_empty() {
        true => key.iter().map(|name| Field::new(name, DataType::Null, true)).collect(),
        false => make_plain(base_fields),
    });
    let before = before.unwrap_or_else(|| after.clone());
    let resolve_type = |field: &FieldRef| match field.name().as_str() {
        BEFORE => Arc::new(Field::new_struct(BEFORE, before.clone(), true)),
        AFTER => Arc::new(Field::new_struct(AFTER, after.clone(), true)),
        _ => Arc::clone(field),
    };
    let output_fields = log_fields.iter().map(resolve_type).collect();
    let leaves = [&before, &after].map(|fields| FieldPath::leaves(&Schema::new(fields.clone()))).concat();
    (output_fields, after, leaves)
}
