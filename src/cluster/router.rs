//! Decides which parts of a plan run on the cluster.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result};
use datafusion::datasource::source_as_provider;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use super::Cluster;
use super::job::JobExec;
use super::subqueries::list_scalar_subqueries;
use crate::lake::LakeTable;
use crate::planner::Bucketed;

/// Sends to the cluster the largest parts of a plan that read nothing but lakes.
///
/// A query on `schema_diff` stays here. The stages that it starts come this way again, and leave.
#[derive(Clone, Debug)]
pub(super) struct Router(pub Arc<Cluster>);

#[async_trait]
impl QueryPlanner for Router {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = plan.clone().transform_down_with_subqueries(|part| {
            Ok(match reads_only_lakes(&part)? {
                true => Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(Remote(part)) })),
                false => Transformed::no(part),
            })
        });
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(self.clone())]);
        planner.create_physical_plan(&plan.data()?, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for Router {
    async fn plan_extension(
        &self,
        _planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _logical_inputs: &[&LogicalPlan],
        _physical_inputs: &[Arc<dyn ExecutionPlan>],
        _session: &dyn Session,
        _context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let job = |Remote(plan): &Remote| Arc::new(JobExec::new(Arc::clone(&self.0), plan.clone())) as _;
        Ok(node.as_any().downcast_ref().map(job))
    }
}

/// What writes or explains stays here, so that files land where the user is.
fn reads_only_lakes(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::{Analyze, Copy, Dml, Explain, RecursiveQuery, Subquery, TableScan};
    let (mut has_lakes, mut has_others) = (false, matches!(plan, Subquery(_)));
    plan.apply_with_subqueries(|node| {
        match node {
            TableScan(scan) => {
                let table = source_as_provider(&scan.source)?;
                let is_lake = match table.downcast_ref::<Bucketed>() {
                    // The scheduler plans these inputs, so their scalar subqueries cannot be inlined.
                    Some(Bucketed { sides, .. }) => {
                        sides.iter().flatten().try_fold(true, |all, input| -> Result<_> {
                            Ok(all && reads_only_lakes(input)? && list_scalar_subqueries(input)?.is_empty())
                        })?
                    }
                    None => table.is::<LakeTable>(),
                };
                *if is_lake { &mut has_lakes } else { &mut has_others } = true;
            }
            Analyze(_) | Copy(_) | Dml(_) | Explain(_) | LogicalPlan::Extension(_) | RecursiveQuery(_) => {
                has_others = true
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(has_lakes && !has_others)
}

/// A leaf that stands for a plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Remote(LogicalPlan);

impl UserDefinedLogicalNodeCore for Remote {
    fn name(&self) -> &str {
        "Remote"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str("Remote")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}
