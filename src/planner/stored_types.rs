//! Lets lakediff's aggregates read columns as Parquet stores them: repetitive text as codes, and decimals in 64 bits.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use lakediff_udfs::sketch::BRIEF_SKETCH;
use lakediff_udfs::takes_any_encoding;

use super::sampler::Sampler;
use crate::lake::ReadExec;

/// Counting codes is several times as fast as decoding strings and counting those.
///
/// A table's schema stays free of dictionaries, as other functions are slower on them. So this
/// changes only a scan that feeds an ungrouped aggregate, and only columns that nothing else uses.
#[derive(Debug)]
pub(crate) struct ReadStoredTypes;

impl PhysicalOptimizerRule for ReadStoredTypes {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            let aggregate = node.downcast_ref::<AggregateExec>().filter(|aggregate| aggregate.group_expr().is_empty());
            let Some((aggregate, read)) =
                aggregate.and_then(|found| Some((found, found.input().downcast_ref::<ReadExec>()?)))
            else {
                return Ok(Transformed::no(node));
            };
            let is_summary =
                |function: &AggregateUDF| function.inner().is::<Sampler>() || function.name() == BRIEF_SKETCH;
            let plain_texts = needed_plain(aggregate, |function| is_summary(function) || takes_any_encoding(function));
            // A measure compares its two sides by their types, which must stay as they were planned.
            let plain_numbers = needed_plain(aggregate, is_summary);
            let allows = |field: &Field| {
                !if field.data_type().is_string() { &plain_texts } else { &plain_numbers }.contains(field.name())
            };
            match read.with_stored_types(allows)? {
                Some(read) => replace_children_if_necessary(node, vec![Arc::new(read)]).map(Transformed::yes),
                None => Ok(Transformed::no(node)),
            }
        })
        .data()
    }

    fn name(&self) -> &str {
        "lakediff_read_stored_types"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn needed_plain(aggregate: &AggregateExec, is_ours: impl Fn(&AggregateUDF) -> bool) -> HashSet<String> {
    let arguments = aggregate.aggr_expr().iter().flat_map(|call| {
        let is_ours = is_ours(call.fun());
        let others = call.expressions().into_iter().filter(move |argument| !(is_ours && argument.is::<Column>()));
        others.chain(call.order_bys().iter().map(|order| Arc::clone(&order.expr)))
    });
    let expressions = arguments.chain(aggregate.filter_expr().iter().flatten().cloned());
    expressions.flat_map(|expr| collect_columns(&expr)).map(|column| column.name().to_owned()).collect()
}
