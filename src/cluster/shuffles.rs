//! Gives a join the shuffle that DataFusion saves it, if the reason for that does not outlive a stage.
//!
//! After `WHERE a = b`, rows that are partitioned by `a` need no shuffle for a join on `b`. Ballista forgets the
//! equality at the next shuffle, and then repartitions inside each task, which fails.

use std::sync::Arc;

use ballista_core::execution_plans::UnresolvedShuffleExec;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{Distribution, ExecutionPlan, ExecutionPlanProperties, Partitioning};
use itertools::izip;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct KeepShuffles;

impl PhysicalOptimizerRule for KeepShuffles {
    fn optimize(&self, plan: Plan, _config: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|plan| match plan.is::<SortMergeJoinExec>() {
            true => with_shuffles(plan).map(Transformed::yes),
            false => Ok(Transformed::no(plan)),
        })
        .data()
    }

    fn name(&self) -> &str {
        "keep_shuffles"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn with_shuffles(join: Plan) -> Result<Plan> {
    let (distributions, mut inputs) = (join.input_distribution_requirements().into_per_child(), Vec::new());
    for (input, keys, order) in izip!(join.children(), distributions, join.required_input_ordering()) {
        let (mut input, partitions) = (Arc::clone(input), input.output_partitioning().partition_count());
        if partitions > 1 && !is_partitioned_in_its_stage(&input, &keys)? {
            input = Arc::new(RepartitionExec::try_new(input, keys.create_partitioning(partitions))?);
            if let Some(order) = order {
                input = Arc::new(SortExec::new(order.into_single().into(), input).with_preserve_partitioning(true));
            }
        }
        inputs.push(input);
    }
    replace_children_if_necessary(join, inputs)
}

fn is_partitioned_in_its_stage(plan: &Plan, keys: &Distribution) -> Result<bool> {
    let cut = |plan: Plan| match plan.output_partitioning() {
        hash @ Partitioning::Hash(..) if plan.is::<RepartitionExec>() => {
            Ok(Transformed::yes(Arc::new(UnresolvedShuffleExec::new(0, plan.schema(), hash.clone())) as Plan))
        }
        _ => Ok(Transformed::no(plan)),
    };
    let stage = Arc::clone(plan).transform_down(cut)?.data;
    Ok(stage.output_partitioning().satisfaction(keys, stage.equivalence_properties(), false).is_satisfied())
}
