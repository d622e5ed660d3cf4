//! Reads the full-load files and the change files that AWS DMS writes for a table as one log.

use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Expr, Operator, binary_expr, ident, lit};
use datafusion::prelude::{DataFrame, SessionContext};

use super::{LogRequest, read_table};
use crate::lake::{DataFile, Lake, Listing, Table, stem};
use crate::names;

/// Returns the log with a null operation in the rows of the full load, or `None` if `table` has no full-load file.
pub(super) async fn read_log(ctx: &SessionContext, table: &Table, request: &LogRequest) -> Result<Option<DataFrame>> {
    let (load_files, change_files): (Vec<_>, Vec<_>) = table.files().iter().cloned().partition(is_full_load_file);
    if load_files.is_empty() {
        return Ok(None);
    }
    let has_header = request.operation != name_column(0);
    // Without a header, the same name can stand for different columns in the two kinds of file.
    let typed_as = has_header.then_some(table);
    let mut load = read_files(ctx, &request.log, load_files, typed_as).await?;
    if !has_header && !has_operation_column(&load).await? {
        load = shift_columns(load)?;
    }
    let operation = find_column(&load, &request.operation).unwrap_or_else(|| request.operation.clone());
    load = load.with_column(&operation, lit(ScalarValue::Utf8(None)))?;
    if change_files.is_empty() {
        for name in &request.order {
            if find_column(&load, name).is_none() {
                load = load.with_column(name, lit(ScalarValue::Null))?;
            }
        }
        return Ok(Some(load));
    }
    let changes = read_files(ctx, &request.log, change_files, typed_as).await?;
    // A misspelt operation column must not make all changes a full load. The caller reports it.
    if find_column(&changes, &request.operation).is_none() {
        return Ok(None);
    }
    // The optimizer is what coerces the inputs of a union to common types.
    let plan = changes.union_by_name(load)?.into_optimized_plan()?;
    Ok(Some(DataFrame::new(ctx.state(), plan)))
}

/// Reads `files` as one table, with the column types of `typed_as` if it is given.
async fn read_files(
    ctx: &SessionContext,
    path: &str,
    files: Vec<DataFile>,
    typed_as: Option<&Table>,
) -> Result<DataFrame> {
    let lake = Lake::of(ctx, Listing::new(path, files, true)).await?;
    let retyped = typed_as.and_then(|table| lake.tables[0].typed_as(table));
    read_table(ctx, retyped.as_ref().unwrap_or(&lake.tables[0]))
}

/// Whether `file` is named like `LOAD0000000A.csv`.
fn is_full_load_file(file: &DataFile) -> bool {
    let name = stem(file.shown.rsplit('/').next().unwrap_or_default());
    name.strip_prefix("LOAD").is_some_and(|counter| u64::from_str_radix(counter, 16).is_ok())
}

/// Returns the reader's name for the column at `index` of a CSV file that has no header.
fn name_column(index: usize) -> String {
    format!("column_{}", index + 1)
}

fn find_column(frame: &DataFrame, name: &str) -> Option<String> {
    let fields = frame.schema().fields();
    let indices = names::find(name, fields.iter().map(|field| field.name()));
    indices.first().map(|&index| fields[index].name().clone())
}

/// Whether the first column of `load` is `I` throughout, as with the endpoint setting `IncludeOpForFullLoad`.
async fn has_operation_column(load: &DataFrame) -> Result<bool> {
    let Some(field) = load.schema().fields().first().filter(|field| field.data_type().is_string()) else {
        return Ok(false);
    };
    let is_other = binary_expr(ident(field.name()), Operator::IsDistinctFrom, lit("I"));
    Ok(load.clone().filter(is_other)?.limit(0, Some(1))?.count().await? == 0)
}

/// Renames `column_1` to `column_2` and so on, and inserts a null `column_1`.
fn shift_columns(load: DataFrame) -> Result<DataFrame> {
    let fields = load.schema().fields().clone();
    let rename = |name: &String| -> Expr {
        match name.strip_prefix("column_").and_then(|number| number.parse().ok()) {
            Some(next_index) => ident(name).alias(name_column(next_index)),
            None => ident(name),
        }
    };
    let operation = lit(ScalarValue::Utf8(None)).alias(name_column(0));
    load.select([operation].into_iter().chain(fields.iter().map(|field| rename(field.name()))))
}
