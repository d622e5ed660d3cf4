//! Evaluates the uncorrelated scalar subqueries of a job before the job is submitted.
//!
//! Ballista cannot run DataFusion's `ScalarSubqueryExec` (<https://github.com/apache/datafusion-ballista/issues/1909>).
//! It rewrites such a subquery as a join, which duplicates rows if the subquery returns more than one.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_plan::collect;
use futures::future::try_join_all;
use itertools::Itertools;

use super::Cluster;
use super::job::JobExec;

/// Returns the uncorrelated scalar subqueries of `plan`, at any depth.
pub(super) fn list_scalar_subqueries(plan: &LogicalPlan) -> Result<Vec<Arc<LogicalPlan>>> {
    let mut subqueries = Vec::new();
    plan.apply_with_subqueries(|node| collect_scalar_subqueries(node, &mut subqueries))?;
    Ok(subqueries)
}

fn collect_scalar_subqueries(node: &LogicalPlan, subqueries: &mut Vec<Arc<LogicalPlan>>) -> Result<TreeNodeRecursion> {
    node.apply_expressions(|expr| {
        expr.apply(|expr| {
            if let Expr::ScalarSubquery(subquery) = expr
                && subquery.outer_ref_columns.is_empty()
            {
                subqueries.push(Arc::clone(&subquery.subquery));
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })
}

/// Runs each scalar subquery of the optimized `plan` as a job, and replaces it with its value.
pub(super) async fn inline_scalar_subqueries(
    cluster: &Arc<Cluster>,
    plan: LogicalPlan,
    context: &Arc<TaskContext>,
) -> Result<LogicalPlan> {
    let mut subqueries = Vec::new();
    // A nested subquery is evaluated by the job of the one that contains it.
    plan.apply(|node| collect_scalar_subqueries(node, &mut subqueries))?;
    if subqueries.is_empty() {
        return Ok(plan);
    }
    let subqueries = subqueries.into_iter().unique().collect_vec();
    let values = try_join_all(subqueries.iter().map(|subquery| evaluate_subquery(cluster, subquery, context))).await?;
    let values: HashMap<_, _> = subqueries.into_iter().zip(values).collect();
    let inline_value = |expr: Expr| match &expr {
        Expr::ScalarSubquery(subquery) if let Some(value) = values.get(&subquery.subquery) => {
            Ok(Transformed::yes(lit(value.clone())))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let inline_values = |node: LogicalPlan| {
        let name_preserver = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = name_preserver.save(&expr);
            Ok(expr.transform_up(inline_value)?.update_data(|expr| name.restore(expr)))
        })
    };
    plan.transform_up(inline_values).data()
}

async fn evaluate_subquery(
    cluster: &Arc<Cluster>,
    subquery: &LogicalPlan,
    context: &Arc<TaskContext>,
) -> Result<ScalarValue> {
    let plan = LogicalPlanBuilder::from(subquery.clone()).limit(0, Some(2))?.build()?;
    let batches = collect(Arc::new(JobExec::new(Arc::clone(cluster), plan)), Arc::clone(context)).await?;
    match batches.iter().filter(|batch| batch.num_rows() > 0).at_most_one() {
        Ok(None) => ScalarValue::try_new_null(subquery.schema().field(0).data_type()),
        Ok(Some(batch)) if batch.num_rows() == 1 => ScalarValue::try_from_array(batch.column(0), 0),
        _ => exec_err!("Scalar subquery returned more than one row"),
    }
}
