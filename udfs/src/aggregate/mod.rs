//! What all the aggregates share.
//!
//! A function supplies a [`Summary`] of the values that it has seen, and a formula on it. This
//! module makes of that an accumulator for whole tables, one for groups and one for windows.

mod call;
mod grouped;
mod single;
mod sliding;
mod state;

use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::aggregate_doc_sections::DOC_SECTION_STATISTICAL;
use datafusion::logical_expr::function::{AccumulatorArgs, AggregateFunctionSimplification, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, GroupsAccumulator, Signature, Volatility,
};

pub(crate) use self::call::{Call, Columns, Parameter, Syntax};
pub(crate) use self::state::{StateReader, StateWriter};
use self::{grouped::Grouped, single::Single, sliding::Sliding};
use crate::value::{Value, for_each_count};

/// What an aggregate remembers of one group. A `side` is the position of a column argument.
pub(crate) trait Summary: Debug + Send + Sync + 'static {
    /// Whether [`retract`](Self::retract) works, if [many results](Self::expect_many_results) were expected from the start.
    const CAN_RETRACT: bool = false;

    /// Whether [`touch`](Self::touch) is worth a pass of its own.
    const CAN_TOUCH: bool = false;

    fn insert(&mut self, call: &Call, side: usize, value: Value, count: u64);

    /// Reads the memory that inserting the value will write, and returns anything that depends on it.
    fn touch(&self, _call: &Call, _side: usize, _value: Value) -> bool {
        false
    }

    fn update(&mut self, call: &Call, side: usize, column: &ArrayRef) -> Result<()> {
        insert_all(self, call, side, column)
    }

    /// Says that a result will be wanted after every few rows, as in a window.
    fn expect_many_results(&mut self) {}

    fn retract(&mut self, _call: &Call, _side: usize, _column: &ArrayRef) -> Result<()> {
        internal_err!("lakediff: this aggregate cannot forget a value")
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()>;

    /// Adds what another summary has saved.
    fn merge(&mut self, state: &mut StateReader) -> Result<()>;

    fn heap_size(&self) -> usize;
}

pub(crate) fn insert_all<S: Summary + ?Sized>(
    summary: &mut S,
    call: &Call,
    side: usize,
    column: &ArrayRef,
) -> Result<()> {
    for_each_count(
        column,
        call.text,
        #[inline(always)]
        |value, count| summary.insert(call, side, value, count),
    )
}

/// Everything that is particular to one aggregate function.
#[derive(Debug)]
pub(crate) struct Definition<S> {
    pub syntax: Syntax,
    pub description: &'static str,
    /// A query that shows the function at work.
    pub example: &'static str,
    pub returns: DataType,
    pub start: fn(&Call) -> S,
    /// It must leave the summary fit for more rows.
    pub finish: fn(&mut S, &Call) -> Result<ScalarValue>,
}

impl<S: Summary> Definition<S> {
    pub fn into_udaf(self) -> Arc<AggregateUDF> {
        let documentation = Documentation::builder(DOC_SECTION_STATISTICAL, self.description, self.syntax.to_string())
            .with_sql_example(format!("```sql\n{}\n```", self.example))
            .build();
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(AggregateUDF::from(Aggregate { definition: Arc::new(self), signature, documentation }))
    }
}

/// A function together with the arguments of one call.
#[derive(Debug)]
struct Bound<S> {
    definition: Arc<Definition<S>>,
    call: Call,
}

impl<S> Bound<S> {
    fn start(&self) -> S {
        (self.definition.start)(&self.call)
    }

    fn finish(&self, summary: &mut S) -> Result<ScalarValue> {
        (self.definition.finish)(summary, &self.call)
    }
}

#[derive(Debug)]
struct Aggregate<S> {
    definition: Arc<Definition<S>>,
    signature: Signature,
    documentation: Documentation,
}

impl<S> Aggregate<S> {
    fn bind(&self, args: &AccumulatorArgs) -> Result<Arc<Bound<S>>> {
        Ok(Arc::new(Bound { definition: Arc::clone(&self.definition), call: self.definition.syntax.call(args)? }))
    }
}

impl<S> PartialEq for Aggregate<S> {
    fn eq(&self, other: &Self) -> bool {
        self.definition.syntax.name == other.definition.syntax.name
    }
}

impl<S> Eq for Aggregate<S> {}

impl<S> Hash for Aggregate<S> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.definition.syntax.name.hash(state);
    }
}

impl<S: Summary> AggregateUDFImpl for Aggregate<S> {
    fn name(&self) -> &str {
        self.definition.syntax.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        self.definition.syntax.check_types(arg_types)?;
        Ok(self.definition.returns.clone())
    }

    fn simplify(&self) -> Option<AggregateFunctionSimplification> {
        // DataFusion shows a function the values of its arguments only here and at execution.
        let syntax = self.definition.syntax;
        Some(Box::new(move |call, _| {
            syntax.check_constants(&call.params)?;
            Ok(Expr::AggregateFunction(call))
        }))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(state::fields(args.name))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Single::new(self.bind(&args)?)))
    }

    fn groups_accumulator_supported(&self, _args: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Grouped::new(self.bind(&args)?)))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let bound = self.bind(&args)?;
        Ok(if S::CAN_RETRACT { Box::new(Single::retracting(bound)) } else { Box::new(Sliding::new(bound)) })
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }
}
