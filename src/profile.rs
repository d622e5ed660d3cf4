//! What each column of a lake holds.

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use serde::Serialize;

use crate::lake::Lake;
use crate::planner::{ColumnRef, Planner};

/// One row of [`profile`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ColumnProfile {
    /// The table.
    pub table_name: String,
    /// The column or nested path.
    pub column_name: String,
    /// Its Arrow type.
    pub data_type: String,
    /// What `domain_class` says of it.
    pub class: &'static str,
    /// The rows of the table or, for a path through lists, their items.
    pub rows: u64,
    /// How many of those are null.
    pub nulls: u64,
    /// How many distinct values the others have.
    pub distinct_values: u64,
    /// Whether that was counted. Beyond 4,096 it is estimated, with a standard error of 1.6%.
    pub is_exact: bool,
}

/// Describes every column of a lake, in one pass over each table.
pub async fn profile(ctx: &SessionContext, lake: &str) -> Result<Vec<ColumnProfile>> {
    let tables = Planner::new(ctx).with_full_sketches().profile_all(&Lake::resolve(ctx, lake).await?.tables).await?;
    let describe = |column: &ColumnRef| ColumnProfile {
        table_name: column.table.name.clone(),
        column_name: column.name.clone(),
        data_type: column.data_type.to_string(),
        class: column.class.name(),
        rows: column.rows,
        nulls: column.rows.saturating_sub(column.sketch.values()),
        distinct_values: column.distinct.round() as u64,
        is_exact: column.sketch.is_exact(),
    };
    Ok(tables.iter().flat_map(|table| &table.columns).map(describe).collect())
}
