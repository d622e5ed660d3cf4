//! What a predicate and a pattern both become: one row that the result should hold.

use datafusion::common::utils::list_ndims;
use datafusion::common::{Column, DFSchema, Result, plan_err};
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_nested::length::array_length;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::utils::{find_aggregate_exprs, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, lit};
use datafusion::prelude::coalesce;

use crate::planner::{AnyItem, replace_columns};

/// All its expressions are over the result's columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Goal {
    pub conditions: Vec<Expr>,
    /// Each says that a list has some element.
    pub elements: Vec<Expr>,
    /// Lists, and how many elements they have.
    pub lengths: Vec<(Expr, Count)>,
    /// How many rows fit. By default it is at least one.
    pub rows: Vec<Count>,
    /// Each has the same value in all the goals that have it.
    pub variables: Vec<(String, Expr)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Count {
    pub op: Operator,
    pub number: u64,
}

impl Count {
    /// What a test compares with a whole number.
    fn compared(test: &Expr) -> Option<(&Expr, Self)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
        let number = right.as_literal()?.to_string().parse().ok()?;
        op.supports_propagation().then_some((left, Self { op: *op, number }))
    }
    pub fn holds(self, count: u64) -> bool {
        match self.op {
            Operator::Lt => count < self.number,
            Operator::LtEq => count <= self.number,
            Operator::Gt => count > self.number,
            Operator::GtEq => count >= self.number,
            Operator::NotEq => count != self.number,
            _ => count == self.number,
        }
    }

    /// All that can still be asked once some elements are known to be missing.
    pub fn upper_bound(self) -> Option<Self> {
        match self.op {
            Operator::Eq => Some(Self { op: Operator::LtEq, ..self }),
            Operator::Lt | Operator::LtEq => Some(self),
            _ => None,
        }
    }

    /// A list that is null has no elements.
    pub fn of_list(self, list: Expr) -> Expr {
        binary_expr(coalesce(vec![array_length(list), lit(0_u64)]), self.op, lit(self.number))
    }
}

impl Goal {
    pub fn of_predicate(predicate: Expr, result: &DFSchema) -> Result<Self> {
        let in_full = |column: &Column| Some(Expr::from(result.qualified_field_from_column(column).ok()?));
        let mut goal = Self::default();
        for conjunct in split_conjunction_owned(replace_columns(predicate, in_full)?) {
            if let Some([list, value]) = call(&conjunct, &["array_has"]) {
                let item = Column::new_unqualified("the item");
                goal.elements.push(AnyItem::test(list.clone(), &item, Expr::from(item.clone()).eq(value.clone()))?);
            } else if let Some((counted, count)) = Count::compared(&conjunct)
                && let Some([list]) = call(counted, &["array_length", "cardinality"])
                && (call(counted, &["array_length"]).is_some() || is_flat_list(list, result))
            {
                goal.lengths.push((list.clone(), count));
            } else if let Some((counted, count)) = Count::compared(&conjunct)
                && counted.clone().unalias() == count_all().unalias()
            {
                goal.rows.push(count);
            } else if !find_aggregate_exprs([&conjunct]).is_empty() {
                return plan_err!("what is expected can have no aggregate but count(*) = N; name the result's column");
            } else {
                goal.conditions.push(conjunct);
            }
        }
        Ok(goal)
    }

    /// All that one row must meet.
    pub fn tests(&self) -> Vec<Expr> {
        let lengths = self.lengths.iter().map(|(list, count)| count.of_list(list.clone()));
        self.conditions.iter().chain(&self.elements).cloned().chain(lengths).collect()
    }
}

/// `cardinality` also counts the elements of inner lists.
fn is_flat_list(list: &Expr, schema: &DFSchema) -> bool {
    list.get_type(schema).is_ok_and(|data_type| list_ndims(&data_type) == 1)
}

/// The arguments, if `expr` calls one of these functions.
pub(super) fn call<'a>(expr: &'a Expr, names: &[&str]) -> Option<&'a [Expr]> {
    match expr {
        Expr::ScalarFunction(ScalarFunction { func, args }) if names.contains(&func.name()) => Some(args),
        _ => None,
    }
}
