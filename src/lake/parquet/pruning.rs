//! Decides which parts of a filter may skip the row groups and pages of a file.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::parquet::basic::{LogicalType, Type};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::statistics::Statistics;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::{collect_columns, conjunction_opt, split_conjunction};

/// Returns the conjuncts of `predicate` that the statistics in `metadata` can decide.
///
/// Those on `converted_columns` cannot be, as the statistics describe the stored values. Nor can those on floats
/// that may be NaN: Parquet leaves NaN out of the minimum and maximum, and DataFusion prunes as if it did not.
pub(super) fn select_prunable_conjuncts(
    predicate: &Arc<dyn PhysicalExpr>,
    metadata: &ParquetMetaData,
    converted_columns: &HashSet<String>,
) -> Option<Arc<dyn PhysicalExpr>> {
    let nan_columns = find_columns_with_possible_nan(metadata);
    let is_prunable = |conjunct: &&Arc<dyn PhysicalExpr>| {
        let is_excluded = |name: &str| converted_columns.contains(name) || nan_columns.contains(name);
        !collect_columns(conjunct).iter().any(|column| is_excluded(column.name()))
    };
    conjunction_opt(split_conjunction(predicate).into_iter().filter(is_prunable).cloned())
}

fn find_columns_with_possible_nan(metadata: &ParquetMetaData) -> HashSet<&str> {
    let leaves = metadata.file_metadata().schema_descr();
    let has_no_nan = |chunk: &ColumnChunkMetaData| chunk.statistics().and_then(Statistics::nan_count_opt) == Some(0);
    let may_have_nan = |&index: &usize| {
        let leaf = &leaves.columns()[index];
        (matches!(leaf.physical_type(), Type::FLOAT | Type::DOUBLE)
            || leaf.logical_type_ref() == Some(&LogicalType::Float16))
            && !metadata.row_groups().iter().all(|row_group| has_no_nan(row_group.column(index)))
    };
    (0..leaves.num_columns()).filter(may_have_nan).map(|index| leaves.get_column_root(index).name()).collect()
}
