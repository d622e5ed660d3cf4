//! Makes `COPY` to JSON fail on a value that DataFusion's writer would replace with an error message.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::json::JsonSink;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};

use super::temporal::has_extended_value;

/// Inserts a range check of each temporal or nested column below a JSON sink.
#[derive(Debug)]
pub(crate) struct CheckJsonCopy;

impl PhysicalOptimizerRule for CheckJsonCopy {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let check_sink_input = |node: Arc<dyn ExecutionPlan>| {
            let Some(sink) = node.downcast_ref::<DataSinkExec>().filter(|exec| exec.sink().is::<JsonSink>()) else {
                return Ok(Transformed::no(node));
            };
            let input = add_range_checks(Arc::clone(sink.input()), config)?;
            replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
        };
        plan.transform_down(check_sink_input).data()
    }

    fn name(&self) -> &str {
        "lakediff_check_json_copy"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn add_range_checks(mut input: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
    let (schema, config) = (input.schema(), Arc::new(config.clone()));
    for (index, field) in schema.fields().iter().enumerate() {
        let (name, data_type) = (field.name().clone(), field.data_type());
        if !(data_type.is_temporal() || data_type.is_nested() || matches!(data_type, DataType::Dictionary(..))) {
            continue;
        }
        let check_range = move |arguments: &[ColumnarValue]| match has_extended_value(
            &ColumnarValue::values_to_arrays(arguments)?[0],
        )? {
            true => exec_err!(
                "column '{name}' has a date or time outside the range of COPY to JSON; use Parquet or --format json"
            ),
            false => Ok(ColumnarValue::Scalar(ScalarValue::from(true))),
        };
        let argument_types = vec![data_type.clone()];
        let function =
            create_udf("check_range", argument_types, DataType::Boolean, Volatility::Volatile, Arc::new(check_range));
        let column = Arc::new(Column::new(field.name(), index));
        let predicate = ScalarFunctionExpr::try_new(Arc::new(function), vec![column], &schema, Arc::clone(&config))?;
        input = Arc::new(FilterExec::try_new(Arc::new(predicate), input)?);
    }
    Ok(input)
}
