//! The schema operations that lie behind a fault.

use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::lineage::Origin;
use super::query::unknown_column;
use super::text::sql;
use super::trace::{Fault, Kind};
use super::tree::{Tree, columns_of, subqueries};
use crate::diff::{Op, Operation, schema_diff};
use crate::error::error_message;

pub(super) struct Changes(Vec<Operation>);

impl Changes {
    pub async fn between(ctx: &SessionContext, old: &str, new: Option<&str>) -> Result<Self> {
        let own_tables = format!("{}.*", ctx.copied_config().options().catalog.default_schema);
        Ok(Self(schema_diff(ctx, old, new.unwrap_or(&own_tables)).await?.operations))
    }

    pub fn behind(&self, tree: &Tree, fault: &Fault) -> Vec<String> {
        let own = fault.tests.iter().flat_map(columns_of).flat_map(|column| tree.origins(fault.node, &column));
        let read = fault.tests.iter().flat_map(|test| tree.origins_below(fault.node, test));
        // A value that was pushed down is in the names of a scan, and a subquery has its own.
        let scans = tree.below(fault.node).filter(|&id| fault.kind == Kind::Value && tree.nodes[id].inputs.is_empty());
        let pushed = scans
            .cartesian_product(fault.tests.iter().flat_map(columns_of).collect_vec())
            .flat_map(|(id, column)| tree.origins(id, &column));
        let inner = fault
            .tests
            .iter()
            .flat_map(subqueries)
            .filter_map(|subquery| tree.subquery(fault.node, &subquery))
            .flat_map(|id| {
                tree.schema(id).columns().into_iter().take(1).flat_map(move |column| tree.origins(id, &column))
            });
        let sorted =
            tree.below(fault.node).filter(|_| fault.kind == Kind::Rank).flat_map(|id| match &tree.nodes[id].plan {
                LogicalPlan::Sort(sort) => sort.expr.iter().flat_map(|key| tree.origins_below(id, &key.expr)).collect(),
                _ => Vec::new(),
            });
        let stored = own.chain(read).chain(pushed).chain(inner).chain(sorted).filter_map(|origin| match origin {
            Origin::Stored { scan, column } => Some((tree.table_name(scan)?, column)),
            Origin::Summary => None,
        });
        let (stored, text) = (stored.collect_vec(), fault.tests.iter().map(sql).join(" "));
        let is_at = |table: &Option<String>, path: &Option<String>| {
            stored.iter().any(|(own, column)| match (table, path) {
                (Some(table), Some(path)) => table == own && is_read(path, column, &text),
                (table, _) => table.as_ref() == Some(own) && matches!(fault.kind, Kind::Data | Kind::Partner),
            })
        };
        let concerns = |operation: &&Operation| {
            is_at(&operation.to_table, &operation.to_column)
                || (operation.op != Op::Copy && is_at(&operation.from_table, &operation.from_column))
        };
        self.0.iter().filter(concerns).map(|operation| operation.statement.clone()).collect()
    }
}

/// Whether a path is this column, or a field in it that the test names.
fn is_read(path: &str, column: &str, test: &str) -> bool {
    let inside = path.strip_prefix(column).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
    inside
        .is_some_and(|rest| rest.rsplit_once('.').is_none_or(|(_, field)| test.contains(field.trim_end_matches("[]"))))
}

/// A query that no longer plans gets the operation that took its column or table away.
pub(super) async fn with_cause(
    error: DataFusionError,
    consequence: &str,
    changes: impl AsyncFnOnce() -> Result<Option<Changes>>,
) -> DataFusionError {
    let (message, column) = (error_message(&error), unknown_column(&error));
    let took_it = |operation: &&Operation| match (&operation.from_table, &operation.from_column, column) {
        (_, Some(path), Some(column)) => operation.op != Op::Copy && path.eq_ignore_ascii_case(column),
        (_, Some(path), None) => {
            path.rsplit_once('.').is_some_and(|(_, field)| message.contains(&format!("Field {field} ")))
        }
        (Some(table), None, None) => message.contains(&format!(".{table}'")),
        _ => false,
    };
    match changes().await {
        Ok(Some(Changes(operations))) if operations.iter().any(|operation| took_it(&operation)) => {
            let causes = operations.iter().filter(took_it).map(|operation| &operation.statement).join("; ");
            let fault = column.map_or(message.clone(), |column| format!("there is no column {column}"));
            plan_datafusion_err!("{consequence}, as {fault}. The cause: {causes}")
        }
        _ => error,
    }
}
