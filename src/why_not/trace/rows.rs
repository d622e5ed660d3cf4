//! Candidate rows, each marked with the faults that would have dropped it.

use std::collections::{BTreeMap, HashSet};

use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, bitwise_and, bitwise_or, ident, lit};
use itertools::Itertools;

use crate::why_not::tree::filtered;

/// The column that has a bit for each fault.
pub(super) const FAULTS: &str = "lakediff faults";

pub(in crate::why_not) type Faults = u64;
/// How many rows have each set of faults.
pub(in crate::why_not) type Counts = BTreeMap<Faults, u64>;
pub(super) type Columns = HashSet<Column>;

#[derive(Clone)]
pub(in crate::why_not) struct Rows {
    /// It gives some columns of an operator, under their own names, and [`FAULTS`].
    pub(super) plan: LogicalPlan,
    pub counts: Counts,
    /// The columns that would have come from a row which was not found. No test on them fails.
    pub(super) unknown: Columns,
}

pub(super) fn faults() -> Expr {
    ident(FAULTS)
}

/// Whether a row has no faults but these.
pub(super) fn has_only(allowed: Faults) -> Expr {
    bitwise_and(faults(), lit(!allowed)).eq(lit(0_u64))
}

pub(in crate::why_not) fn count_with_only(counts: &Counts, allowed: Faults) -> u64 {
    counts.iter().filter(|(faults, _)| *faults & !allowed == 0).map(|(_, count)| count).sum()
}

pub(in crate::why_not) fn builder(plan: &LogicalPlan) -> LogicalPlanBuilder {
    LogicalPlanBuilder::from(plan.clone())
}

pub(super) fn called(expr: Expr, column: &Column) -> Expr {
    expr.alias_qualified(column.relation.clone(), &column.name)
}

/// Those columns of the schema that are wanted, in its order.
pub(super) fn among(schema: &DFSchema, wanted: &Columns) -> Vec<Column> {
    let indices = wanted.iter().filter_map(|column| schema.maybe_index_of_column(column)).sorted().dedup();
    indices.map(|index| schema.qualified_field(index).into()).collect()
}

pub(super) fn data_columns(plan: &LogicalPlan) -> impl Iterator<Item = Column> {
    plan.schema().columns().into_iter().filter(|column| !column.name.starts_with(FAULTS))
}

pub(super) fn with_faults(plan: &LogicalPlan, faults: Expr) -> Result<LogicalPlan> {
    builder(plan).project(data_columns(plan).map(Expr::from).chain([faults.alias(FAULTS)]))?.build()
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub(super) fn len(&self) -> u64 {
        self.counts.values().sum()
    }

    pub(super) fn knows(&self, columns: &[Column]) -> bool {
        columns.iter().all(|column| !self.unknown.contains(column))
    }

    /// One row of which nothing is known.
    pub(super) fn phantom(schema: &DFSchema, wanted: &Columns, faults: Faults) -> Result<Self> {
        let plan = LogicalPlanBuilder::empty(true).project([lit(faults).alias(FAULTS)])?.build()?;
        Self { plan, counts: [(faults, 1)].into(), unknown: Columns::new() }.padded(schema, wanted)
    }

    /// The wanted columns of `schema`, of which those that the rows lack are unknown.
    pub(super) fn padded(mut self, schema: &DFSchema, wanted: &Columns) -> Result<Self> {
        let mut exprs = Vec::new();
        for column in among(schema, wanted) {
            exprs.push(match self.plan.schema().has_column(&column) {
                true => column.into(),
                false => {
                    let null = ScalarValue::try_new_null(schema.qualified_field_from_column(&column)?.1.data_type())?;
                    self.unknown.insert(column.clone());
                    called(lit(null), &column)
                }
            });
        }
        Ok(Self { plan: builder(&self.plan).project(exprs.into_iter().chain([faults()]))?.build()?, ..self })
    }

    pub(super) fn with_more(&self, more: Faults) -> Result<Self> {
        let counts = self.counts.iter().map(|(faults, &count)| (faults | more, count)).into_grouping_map().sum();
        let plan = with_faults(&self.plan, bitwise_or(faults(), lit(more)))?;
        Ok(Self { plan, counts: counts.into_iter().collect(), unknown: self.unknown.clone() })
    }

    pub(super) fn with_only(&self, allowed: Faults) -> Result<Self> {
        let counts = self.counts.clone().into_iter().filter(|(faults, _)| faults & !allowed == 0).collect();
        Ok(Self { plan: filtered(&self.plan, [has_only(allowed)])?, counts, unknown: self.unknown.clone() })
    }
}
