//! Resolves the arguments of `net_changes` against the columns of a change log.

mod dms;
mod envelope;
mod producer;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use itertools::Itertools;

use super::columns::{self, Leaf};
use crate::lake::{Batches, FieldPath, Table};
use crate::planner::{Likeness, LogLayout, NettingStage, Operand, Planner, Producer, plain};

/// Columns with these prefixes describe the change, and are not part of the row.
const METADATA_PREFIXES: [&str; 3] = ["__", "_commit_", "_change_"];

/// A log of inserts, updates and deletes.
#[derive(Clone, Debug, Default)]
pub struct LogRequest {
    /// The log: a registered table name, a path or a URL.
    pub log: String,
    /// The key columns of the logged table.
    pub key: Vec<String>,
    /// The column that has the operation of each change.
    pub operation: String,
    /// The columns that order the changes.
    pub order: Vec<String>,
    /// The table as it was before the log.
    pub base: Option<String>,
}

/// A log whose schema has been read.
#[derive(Clone)]
pub struct NetChanges {
    planner: Planner,
    schema: SchemaRef,
    /// `None` for a log that has no records.
    stage: Option<NettingStage>,
}

impl LogRequest {
    /// Reads the schemas, and resolves the column names.
    pub async fn open(&self, ctx: &SessionContext) -> Result<NetChanges> {
        if self.key.is_empty() || self.order.is_empty() {
            return plan_err!("net_changes needs a key and a column to order by");
        }
        let (planner, table) = (Planner::new(ctx), Table::resolve(ctx, &self.log).await?);
        let dms_log = dms::read_log(ctx, &table, self).await?;
        let has_full_load = dms_log.is_some();
        let log = dms_log.map_or_else(|| read_table(ctx, &table), Ok)?;
        let (mut log, mut request) = envelope::unwrap_payload(log, self)?;
        if log.schema().fields().is_empty() {
            let schema = Arc::new(Schema::new(vec![Field::new(&request.operation, DataType::Utf8, true)]));
            return Ok(NetChanges { planner, schema, stage: None });
        }
        let base = match &self.base {
            Some(name) => Some(read_table(ctx, &*Table::resolve(ctx, name).await?)?),
            None => None,
        };
        let base_fields = base.as_ref().map_or_else(Fields::empty, |base| base.schema().fields().clone());

        let is_envelope = envelope::is_envelope(&log, &request.key);
        let (fields, row_fields, row_leaves) = if is_envelope {
            log = envelope::add_missing_images(log)?;
            request.key = request.key.iter().map(|name| envelope::strip_image_prefix(name).to_owned()).collect();
            envelope::resolve_images(log.schema().fields(), &base_fields, &request.key)
        } else {
            // A column that is null throughout the log must still hold the keys of the base.
            let resolve_type = |field: &FieldRef| match base_fields.find(field.name()) {
                Some((_, base_field)) if field.data_type().is_null() => plain(base_field),
                _ => plain(field),
            };
            let fields: Fields = log.schema().fields().iter().map(resolve_type).collect();
            (fields.clone(), fields, FieldPath::leaves(log.schema().as_arrow()))
        };
        let log_leaves = FieldPath::leaves(log.schema().as_arrow());
        let operation = columns::single(std::slice::from_ref(&request.operation), &self.log, &log_leaves)?.remove(0).0;
        if !operation.steps.is_empty() {
            return plan_err!("the operation must be a column, but {operation} is nested");
        }
        let producer = match is_envelope {
            true => Producer::Debezium,
            false if has_full_load => Producer::Dms,
            false => producer::detect_producer(&operation.column, &fields),
        };
        let explicit_order = columns::single(&request.order, &self.log, &log_leaves)?;
        let is_metadata = |path: &FieldPath| {
            !is_envelope
                && (explicit_order.iter().any(|(other, _)| other == path)
                    || METADATA_PREFIXES.iter().any(|prefix| path.column.starts_with(prefix)))
        };
        let row_leaves = row_leaves.into_iter().filter(|(path, _)| is_envelope || *path != operation).collect_vec();
        let (key, values) = request.resolve_row_columns(&row_leaves, &base_fields, is_metadata)?;
        let (order, is_position_exact) = producer::complete_order(producer, &explicit_order, &log_leaves);
        let find_envelope_field = |name| find_operand(name, &log_leaves).filter(|_| is_envelope);

        let fields = fields.iter().map(|field| match *field.name() == operation.column {
            true => Arc::new(Field::new(field.name(), DataType::Utf8, true)),
            false => Arc::clone(field),
        });
        let schema = Arc::new(Schema::new(fields.collect::<Fields>()));
        let layout = LogLayout {
            name: self.log.clone(),
            producer,
            is_envelope,
            operation: to_operand(&operation),
            order,
            is_position_exact,
            key,
            values,
            row_fields,
            source_table: find_envelope_field("source.table"),
            emit_time: find_envelope_field("ts_ms"),
        };
        let (log, base) = (log.into_unoptimized_plan(), base.map(DataFrame::into_unoptimized_plan));
        Ok(NetChanges { planner, schema, stage: Some(NettingStage { layout, log, base }) })
    }

    /// Returns the key columns and the compared columns. Those are the base's, or without one all but the metadata.
    ///
    /// `row_leaves` has a path once for each type that it has in the log.
    fn resolve_row_columns(
        &self,
        row_leaves: &[Leaf],
        base_fields: &Fields,
        is_metadata: impl Fn(&FieldPath) -> bool,
    ) -> Result<(Vec<Operand>, Vec<Operand>)> {
        let base_leaves = FieldPath::leaves(&Schema::new(base_fields.clone()));
        // A list or a struct that is always null in one image or in the base has the null type there, and no leaves.
        let is_inside_null = |path: &FieldPath, leaves: &[Leaf]| {
            leaves.iter().any(|(outer, data_type)| data_type.is_null() && outer != path && outer.contains(path))
        };
        let is_in_base =
            |path: &FieldPath| base_leaves.iter().any(|(other, _)| other == path) || is_inside_null(path, &base_leaves);
        let nested_in_base = base_leaves.iter().filter(|(path, _)| is_inside_null(path, row_leaves));
        let all_leaves = row_leaves.iter().chain(nested_in_base).cloned().collect_vec();
        let has_children = |path: &FieldPath| all_leaves.iter().any(|(other, _)| other != path && path.contains(other));
        let typed_leaves = all_leaves.iter().filter(|(path, data_type)| !(data_type.is_null() && has_children(path)));
        let unique_leaves = typed_leaves.unique_by(|(path, _)| path).cloned().collect_vec();
        let key = columns::single(&self.key, &self.log, &unique_leaves)?;
        if let Some(name) = self.base.as_ref().filter(|_| !base_leaves.is_empty())
            && let Some((path, _)) = key.iter().find(|(path, _)| !is_in_base(path))
        {
            return Err(columns::unknown(name, &path.to_string(), base_leaves.iter().map(|(path, _)| path)));
        }
        let is_compared = |(path, _): &&Leaf| {
            key.iter().all(|(other, _)| other != path)
                && if base_leaves.is_empty() { !is_metadata(path) } else { is_in_base(path) }
        };
        let to_typed_operand = |(path, _): &Leaf| {
            let versions = row_leaves.iter().chain(&base_leaves).filter(|(other, _)| other == path);
            Operand { path: path.clone(), likeness: Likeness::of(versions.map(|(_, data_type)| data_type)) }
        };
        let values = unique_leaves.iter().filter(is_compared).map(to_typed_operand).collect();
        Ok((key.iter().map(to_typed_operand).collect(), values))
    }
}

fn read_table(ctx: &SessionContext, table: &Table) -> Result<DataFrame> {
    ctx.read_table(Arc::clone(&table.provider))
}

fn to_operand(path: &FieldPath) -> Operand {
    Operand { path: path.clone(), likeness: Likeness::None }
}

/// Returns the leaf whose path is exactly `name`.
fn find_operand(name: &str, leaves: &[Leaf]) -> Option<Operand> {
    leaves.iter().find(|(path, _)| path.to_string() == name).map(|(path, _)| to_operand(path))
}

impl NetChanges {
    /// The log's columns, with the operation as text.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// For each key with a net change, its last row in the log with the net operation. They are in no order.
    pub async fn rows(&self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.clone().select((0..self.schema.fields().len()).collect()).await
    }

    pub(crate) async fn select(self, columns: Vec<usize>) -> Result<Batches> {
        let Some(stage) = self.stage else {
            return Ok(stream::empty().boxed());
        };
        let fields = columns.iter().map(|&column| &self.schema.fields()[column]);
        let output_fields: Fields =
            fields.clone().filter(|field| *field.name() != stage.layout.operation.path.column).cloned().collect();
        let indices =
            fields.map(|field| output_fields.find(field.name()).map_or(0, |(index, _)| index + 1)).collect_vec();
        self.planner.net_changes(stage, output_fields, &indices).await
    }
}
