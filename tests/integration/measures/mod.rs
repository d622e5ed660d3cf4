//! The aggregates against brute force, in every way that DataFusion can drive them.

mod arguments;
mod frequency;
mod ks;
mod sketches;
mod text;
mod values;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, new_null_array};
use datafusion::arrow::datatypes::{Field, Float64Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{col, lit};

use crate::support::seeded;

/// The `index`th of a fixed sequence of numbers that look random.
fn noise(index: u64) -> u64 {
    lakediff::udfs::value::mix(index + 1)
}

/// One call of an aggregate. The shorter column is filled up with nulls.
struct Call {
    expr: AggregateFunctionExpr,
    columns: Vec<ArrayRef>,
}

impl Call {
    fn new(function: Arc<AggregateUDF>, columns: &[ArrayRef], constants: &[ScalarValue]) -> Self {
        let rows = columns.iter().map(|column| column.len()).max().unwrap();
        let fill = |column: &ArrayRef| match rows - column.len() {
            0 => Arc::clone(column),
            missing => {
                datafusion::arrow::compute::concat(&[column, &new_null_array(column.data_type(), missing)]).unwrap()
            }
        };
        let fields =
            columns.iter().zip(["a", "b"]).map(|(column, name)| Field::new(name, column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let arguments = schema.fields().iter().map(|field| col(field.name(), &schema).unwrap());
        let arguments = arguments.chain(constants.iter().cloned().map(lit)).collect();
        let expr = AggregateExprBuilder::new(function, arguments).schema(schema).alias("f").build().unwrap();
        Self { expr, columns: columns.iter().map(fill).collect() }
    }

    fn batches(&self, rows: usize) -> Vec<Vec<ArrayRef>> {
        let (total, rows) = (self.columns[0].len(), rows.max(1));
        let batch =
            |start: usize| self.columns.iter().map(|column| column.slice(start, rows.min(total - start))).collect();
        (0..total).step_by(rows).map(batch).collect()
    }

    /// Deals the batches out to partitions, and merges their states from the last to the first.
    fn in_partitions(&self, partitions: usize, batch_rows: usize) -> ScalarValue {
        let (batches, mut whole) = (self.batches(batch_rows), self.expr.create_accumulator().unwrap());
        for share in batches.chunks(batches.len().div_ceil(partitions).max(1)).rev() {
            let mut part = self.expr.create_accumulator().unwrap();
            share.iter().for_each(|batch| part.update_batch(batch).unwrap());
            let state: Vec<_> = part.state().unwrap().iter().map(|value| value.to_array().unwrap()).collect();
            whole.merge_batch(&state).unwrap();
        }
        whole.evaluate().unwrap()
    }

    /// Asks for a result after each batch, as a growing window does.
    fn in_a_window(&self, batch_rows: usize) -> ScalarValue {
        let mut window = self.expr.create_accumulator().unwrap();
        for batch in self.batches(batch_rows) {
            window.update_batch(&batch).unwrap();
            window.evaluate().unwrap();
        }
        window.evaluate().unwrap()
    }

    /// Gives the rows to the second of two groups, and once more under a filter that drops them all.
    fn in_a_group(&self, batch_rows: usize) -> ScalarValue {
        let [mut part, mut whole] = [(); 2].map(|()| self.expr.create_groups_accumulator().unwrap());
        for batch in self.batches(batch_rows) {
            let rows = batch[0].len();
            let nothing = BooleanArray::from_iter((0..rows).map(|row| (row % 2 == 0).then_some(false)));
            part.update_batch(&batch, &vec![1; rows], None, 2).unwrap();
            part.update_batch(&batch, &vec![1; rows], Some(&nothing), 2).unwrap();
        }
        whole.merge_batch(&part.state(EmitTo::All).unwrap(), &[0, 1], 2).unwrap();
        ScalarValue::try_from_array(&whole.evaluate(EmitTo::All).unwrap(), 1).unwrap()
    }

    /// The result, which must be the same to the bit in every way.
    fn result(&self) -> ScalarValue {
        let rows = self.columns[0].len();
        let result = self.in_partitions(1, 8192);
        assert_eq!(self.in_partitions(3, rows / 7), result, "in partitions");
        assert_eq!(self.in_a_window(rows / 2), result, "in a window");
        assert_eq!(self.in_a_group(rows / 3), result, "in a group");
        result
    }
}

fn number(result: &ScalarValue) -> Option<f64> {
    result.to_array().unwrap().as_primitive::<Float64Type>().iter().next().unwrap()
}

fn measure(function: Arc<AggregateUDF>, a: &ArrayRef, b: &ArrayRef, constants: &[ScalarValue]) -> Option<f64> {
    number(&Call::new(function, &[Arc::clone(a), Arc::clone(b)], constants).result())
}

fn ratio(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
