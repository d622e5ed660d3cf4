//! The changed rows of one table.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::LogicalPlan;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use super::align::Pair;
use super::columns::Leaf;
use crate::lake::Batches;
use crate::lake::{FieldPath, Table};
use crate::output::json_objects;
use crate::planner::{Likeness, Operand, Pairing, Planner, RowStage, Side, Tolerance, plain};

/// An old and a new column that are compared.
pub(super) struct Column {
    pub old: Leaf,
    pub new: Leaf,
    /// The SQL that gives the old value back from the new, and then the column that holds it.
    pub undo: Option<String>,
    pub undone: Option<Leaf>,
    pub tolerance: Tolerance,
    pub is_ignored: bool,
}

impl Column {
    pub fn ends(&self) -> [&Leaf; 2] {
        [&self.old, &self.new]
    }

    fn operand(&self, side: usize) -> Operand {
        let ends = [&self.old, self.undone.as_ref().unwrap_or(&self.new)];
        Operand { path: ends[side].0.clone(), likeness: Likeness::of(ends.map(|(_, data_type)| data_type)) }
    }
}

/// How two versions of a table are compared. Columns have their new names.
#[non_exhaustive]
pub struct TableRows {
    /// Its name in the old lake, if it is there.
    pub old_name: Option<String>,
    /// Likewise.
    pub new_name: Option<String>,
    /// Empty if the rows are compared as bags.
    pub key: Vec<String>,
    /// Whether that was found out, and not given.
    pub is_key_inferred: bool,
    /// The old and new names of the columns that were followed.
    pub renames: Vec<(String, String)>,
    /// The columns whose recoding is undone first.
    pub recodes: Vec<String>,
    /// The columns that only the old version has, and which are not compared.
    pub dropped: Vec<String>,
    /// Those that only the new one has.
    pub added: Vec<String>,
    /// The columns that are compared, in order.
    pub compared: Vec<String>,
    /// By the name of each column that has a JSON key which may be data, its name in a report.
    pub(crate) masked_names: HashMap<String, String>,
    pub(crate) key_operands: [Vec<Operand>; 2],
    pub(crate) limit: Option<usize>,
    name: String,
    planner: Planner,
    /// `None` if both versions have the same files.
    stage: Option<RowStage>,
}

/// The columns of `row_diff` for two lakes: `table_name`, and then as for two tables, with the rows as JSON.
pub fn lake_schema() -> SchemaRef {
    let text = |name| Field::new(name, DataType::Utf8, true);
    Arc::new(Schema::new([&[text("table_name")], &change_fields()[..], &[text("old"), text("new")]].concat()))
}

fn change_fields() -> [Field; 2] {
    [
        Field::new("change", DataType::Utf8, true),
        Field::new("changed_columns", DataType::new_list(DataType::Utf8, true), true),
    ]
}

pub(super) fn schema(tables: [&Table; 2]) -> SchemaRef {
    let [old, new] = tables.map(shown);
    let [old, new] = [("old", &old, &new), ("new", &new, &old)]
        .map(|(name, own, other)| Field::new_struct(name, if own.is_empty() { other } else { own }.clone(), true));
    Arc::new(Schema::new([change_fields(), [old, new]].concat()))
}

fn shown(table: &Table) -> Fields {
    table.provider.schema().fields().iter().map(|field| plain(field)).collect()
}

fn list_masked_names(tables: &[Arc<Table>; 2]) -> HashMap<String, String> {
    let names = tables.iter().flat_map(|table| {
        let paths = FieldPath::leaves(&table.provider.schema()).into_iter();
        paths.map(|(path, _)| (path.to_string(), table.format_path_for_report(&path)))
    });
    names.filter(|(name, masked_name)| name != masked_name).collect()
}

impl TableRows {
    pub(super) fn new(
        planner: Planner,
        pair: Pair,
        (key, is_key_inferred): (Vec<usize>, bool),
        inputs: Vec<LogicalPlan>,
        limit: Option<usize>,
        show_values: bool,
    ) -> Result<Self> {
        let Pair { columns, read, unpaired, .. } = &pair;
        let key_columns = key.iter().map(|&at| &columns[at]).collect_vec();
        let others = columns.iter().enumerate().filter(|(at, column)| !column.is_ignored && !key.contains(at));
        let compared = others.map(|(_, column)| column).collect_vec();
        // With no key, rows belong together if they are equal in all that is exact.
        let (exact, tolerated): (Vec<_>, Vec<_>) = compared.iter().partition(|column| column.tolerance.is_exact());
        if key.is_empty() && !tolerated.is_empty() && pair.has_rows == [true; 2] {
            return plan_err!("{} has no key, which a tolerance needs; name one", pair.name());
        }
        let (paired_by, differing) = if key.is_empty() { (&exact, &Vec::new()) } else { (&key_columns, &compared) };

        let operands = |columns: &[&Column], side| columns.iter().map(|column| column.operand(side)).collect_vec();
        let sides = [0, 1].map(|side| {
            let ignored = columns.iter().filter(|column| column.is_ignored).map(|column| column.ends()[side]);
            let others = ignored
                .chain(&unpaired[side])
                .map(|(path, _)| Operand { path: path.clone(), likeness: Likeness::None });
            let undone = columns.iter().filter_map(|column| column.undone.as_ref()).filter(|_| side == 1);
            let undone = undone.map(|(path, data_type)| plain(&Field::new(&path.column, data_type.clone(), true)));
            let shown = shown(&read[side]);
            Side {
                key: operands(paired_by, side),
                compared: operands(differing, side),
                others: others.collect(),
                carried: shown.iter().cloned().chain(undone).collect(),
                shown: shown.len(),
            }
        });
        let name = |column: &Column| column.new.0.to_string();
        let pairing = Pairing {
            sides,
            columns: differing.iter().map(|column| (name(column), column.tolerance)).collect(),
            whole_rows: None,
        };
        let is_small = read.iter().all(|table| table.is_small());
        let stage = inputs.into_iter().collect_array().map(|inputs| RowStage { pairing, inputs, is_small });

        let renamed = columns.iter().filter(|column| column.old.0 != column.new.0);
        let [old_name, new_name] = pair.tables.each_ref().map(|table| Some(table.as_ref()?.name.clone()));
        let [dropped, added] =
            unpaired.each_ref().map(|leaves| leaves.iter().map(|(path, _)| path.to_string()).collect());
        let as_stored = |side: usize| {
            key_columns
                .iter()
                .map(|column| Operand { path: column.ends()[side].0.clone(), likeness: Likeness::None })
                .collect()
        };
        Ok(Self {
            old_name,
            new_name,
            key: key_columns.iter().map(|column| name(column)).collect(),
            is_key_inferred,
            renames: renamed.map(|column| (column.old.0.to_string(), name(column))).collect(),
            recodes: columns.iter().filter(|column| column.undone.is_some()).map(name).collect(),
            dropped,
            added,
            compared: compared.iter().map(|column| name(column)).collect(),
            masked_names: if show_values { HashMap::new() } else { list_masked_names(read) },
            key_operands: [0, 1].map(as_stored),
            limit,
            name: pair.name().to_owned(),
            planner,
            stage: stage.filter(|_| pair.has_rows.contains(&true)),
        })
    }

    /// Its new name, or else its old one.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether both versions have the same files, so that no row is read.
    pub fn is_identical(&self) -> bool {
        self.stage.is_none()
    }

    /// The changed rows, in no order: `change`, `changed_columns`, `old` and `new`.
    pub async fn changes(&self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.select(&[0, 1, 2, 3]).await
    }

    pub(super) async fn select(&self, columns: &[usize]) -> Result<Batches> {
        self.with_key_hashes(&columns.iter().map(|column| column + 1).collect_vec()).await
    }

    /// These columns, of which the first is the hash of the key and the others are those of [`changes`](Self::changes).
    pub(crate) async fn with_key_hashes(&self, columns: &[usize]) -> Result<Batches> {
        let Some(stage) = self.stage.clone() else {
            return Ok(stream::empty().boxed());
        };
        log::info!("comparing the rows of {}", self.name);
        let mut room = self.limit.unwrap_or(usize::MAX);
        let within_limit = move |batch: RecordBatch| {
            let rows = batch.num_rows().min(room);
            room -= rows;
            batch.slice(0, rows)
        };
        let changes = self.planner.changed_rows(stage, columns, self.limit).await?.map_ok(within_limit);
        Ok(changes.try_take_while(|batch| future::ok(batch.num_rows() > 0)).boxed())
    }

    /// These columns of [`lake_schema`].
    pub(super) async fn select_for_lake(&self, columns: &[usize]) -> Result<Batches> {
        let own = columns.iter().filter_map(|column| column.checked_sub(1)).collect_vec();
        let (name, schema) = (self.name.clone(), Arc::new(lake_schema().project(columns)?));
        Ok(self.select(&own).await?.map(move |batch| for_lake(&name, &batch?, &schema)).boxed())
    }
}

/// The columns of `schema`, which are among those of [`lake_schema`].
pub(crate) fn for_lake(table: &str, changes: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |field: &Arc<Field>| -> Result<ArrayRef> {
        match changes.column_by_name(field.name()) {
            None => ScalarValue::from(table).to_array_of_size(changes.num_rows()),
            Some(rows) if let Some(rows) = rows.as_struct_opt() => {
                let objects = json_objects(rows)?.into_iter().enumerate();
                Ok(Arc::new(objects.map(|(row, object)| rows.is_valid(row).then_some(object)).collect::<StringArray>()))
            }
            Some(other) => Ok(Arc::clone(other)),
        }
    };
    let options = RecordBatchOptions::new().with_row_count(Some(changes.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        schema.fields().iter().map(column).try_collect()?,
        &options,
    )?)
}
