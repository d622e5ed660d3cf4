//! Statements to which DataFusion 56 gives a wrong answer in silence.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{JoinType, NullEquality, Result, not_impl_err};
use datafusion::config::ConfigOptions;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::planner::{RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast::TableFactor;

/// Makes `EXCEPT ALL` and `INTERSECT ALL` count duplicates, by numbering the copies of each row.
#[derive(Debug)]
pub(super) struct CountCopies;

impl AnalyzerRule for CountCopies {
    fn analyze(&self, plan: LogicalPlan, _config: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Join(join) if is_bag_operation(&join) => by_copies(join).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        })
        .data()
    }

    fn name(&self) -> &str {
        "lakediff_count_copies"
    }
}

/// Before the optimizer has run, no other SQL gives such a join.
fn is_bag_operation(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.on.len() == join.left.schema().fields().len()
        && !matches!(*join.left, LogicalPlan::Distinct(_))
}

fn by_copies(join: Join) -> Result<LogicalPlan> {
    let Join { left, right, mut on, filter, join_type, join_constraint, null_equality, null_aware, schema, .. } = join;
    let (left_keys, right_keys) = on.iter().cloned().unzip();
    let numbered = |plan: Arc<LogicalPlan>, keys: Vec<Expr>, name: &str| {
        let copy = row_number().partition_by(keys).build()?.alias(name);
        LogicalPlanBuilder::from(plan).window([copy])?.build().map(Arc::new)
    };
    let names = ["lakediff_left_copy", "lakediff_right_copy"];
    let (left, right) = (numbered(left, left_keys, names[0])?, numbered(right, right_keys, names[1])?);
    on.push(names.map(ident).into());
    let join = Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, null_aware)?;
    LogicalPlanBuilder::from(LogicalPlan::Join(join)).project(schema.columns().into_iter().map(Expr::from))?.build()
}

/// `TABLESAMPLE` would give all the rows.
#[derive(Debug)]
pub(super) struct RefuseSamples;

impl RelationPlanner for RefuseSamples {
    fn plan_relation(&self, relation: TableFactor, _: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        match relation {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                not_impl_err!("TABLESAMPLE; filter by random() < 0.1 instead")
            }
            other => Ok(RelationPlanning::Original(Box::new(other))),
        }
    }
}
