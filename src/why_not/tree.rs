//! A query's operators by number, and the same query with some of them changed.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, NullEquality, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr, lit,
};
use itertools::Itertools;

const MAX_OPERATORS: usize = 2000;
const MAX_DEPTH: usize = 128;

pub(super) struct Tree {
    /// Each comes before its inputs, and those before its subqueries.
    pub nodes: Vec<Node>,
}

pub(super) struct Node {
    pub parent: Option<usize>,
    pub plan: LogicalPlan,
    pub inputs: Vec<usize>,
    pub subqueries: Vec<usize>,
    /// The conjuncts of a filter or of a join.
    pub clauses: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Edit {
    /// The clause of this number gives way to another, or to none.
    Clause(usize, Option<Expr>),
    Join(JoinType),
    /// The operator gives way to its first input.
    Skip,
    /// Only those rows of its output stay that meet these tests.
    Narrow(Vec<Expr>),
}

pub(super) type Edits = Vec<(usize, Edit)>;

/// The values of one outer row, for which a correlated subquery is looked at.
pub(super) type Bindings = HashMap<Column, ScalarValue>;

impl Tree {
    pub fn new(plan: LogicalPlan) -> Result<Self> {
        let mut tree = Self { nodes: Vec::new() };
        tree.add(plan, None, 0).map(|_| tree)
    }

    fn add(&mut self, plan: LogicalPlan, parent: Option<usize>, depth: usize) -> Result<usize> {
        if self.nodes.len() >= MAX_OPERATORS || depth >= MAX_DEPTH {
            return plan_err!(
                "the query has more than {MAX_OPERATORS} operators, or is nested more than {MAX_DEPTH} deep"
            );
        }
        let (id, clauses) = (self.nodes.len(), clauses(&plan));
        self.nodes.push(Node { parent, plan: plan.clone(), inputs: Vec::new(), subqueries: Vec::new(), clauses });
        for input in plan.inputs() {
            let input = self.add(input.clone(), Some(id), depth + 1)?;
            self.nodes[id].inputs.push(input);
        }
        for subquery in plan.expressions().iter().flat_map(subqueries) {
            let subquery = self.add(LogicalPlan::clone(&subquery.subquery), Some(id), depth + 1)?;
            self.nodes[id].subqueries.push(subquery);
        }
        Ok(id)
    }

    pub fn schema(&self, id: usize) -> &DFSchema {
        self.nodes[id].plan.schema()
    }

    /// Whether an input of a join reads the other one's columns.
    pub fn is_lateral(&self, id: usize) -> bool {
        match &self.nodes[id].plan {
            LogicalPlan::SubqueryAlias(_) => self.is_lateral(self.nodes[id].inputs[0]),
            plan => matches!(plan, LogicalPlan::Subquery(_)),
        }
    }

    /// The operators that read it, from its parent up to the root.
    pub fn above(&self, id: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.nodes[id].parent, |&id| self.nodes[id].parent)
    }

    /// The operator and all that it reads.
    pub fn below(&self, id: usize) -> std::ops::Range<usize> {
        let last = self.nodes[id].subqueries.last().or(self.nodes[id].inputs.last());
        id..last.map_or(id + 1, |&last| self.below(last).end)
    }

    /// The number of a subquery that an operator has.
    pub fn subquery(&self, id: usize, subquery: &Subquery) -> Option<usize> {
        self.nodes[id].subqueries.iter().copied().find(|&own| self.nodes[own].plan == *subquery.subquery)
    }

    pub fn edited(&self, id: usize, edits: &Edits) -> Result<LogicalPlan> {
        let node = &self.nodes[id];
        if !edits.iter().any(|(edited, _)| self.below(id).contains(edited)) {
            return Ok(node.plan.clone());
        }
        let own = edits.iter().filter(|(edited, _)| *edited == id).map(|(_, edit)| edit).collect_vec();
        let inputs: Vec<_> = node.inputs.iter().map(|&input| self.edited(input, edits)).try_collect()?;
        let inside = |expr: Expr| {
            map_subqueries(expr, |subquery| self.subquery(id, subquery).map(|own| self.edited(own, edits)).transpose())
        };
        let clause = |(number, clause): (usize, &Expr)| {
            let edit = own.iter().find_map(|edit| {
                if let Edit::Clause(own, other) = edit { (*own == number).then_some(other) } else { None }
            });
            edit.map_or(Some(clause.clone()), Clone::clone)
        };
        let clauses: Vec<_> = node.clauses.iter().enumerate().filter_map(clause).map(inside).try_collect()?;
        let plan = match (&node.plan, inputs.as_slice()) {
            (_, [first, ..]) if own.contains(&&Edit::Skip) => first.clone(),
            (LogicalPlan::Filter(_), [input]) => LogicalPlan::Filter(Filter::try_new(
                conjunction(clauses).unwrap_or(lit(true)),
                Arc::new(input.clone()),
            )?),
            (LogicalPlan::Join(written), [left, right])
                if own.iter().all(|edit| matches!(edit, Edit::Narrow(_))) && node.subqueries.is_empty() =>
            {
                LogicalPlan::Join(Join { left: left.clone().into(), right: right.clone().into(), ..written.clone() })
                    .recompute_schema()?
            }
            (LogicalPlan::Join(written), [left, right]) => {
                let kind = own.iter().find_map(|edit| if let Edit::Join(kind) = edit { Some(*kind) } else { None });
                join(left.clone(), right.clone(), kind.unwrap_or(written.join_type), clauses)?
            }
            (plan, _) => {
                let mut inputs = inputs.into_iter();
                let plan =
                    plan.clone().map_children(|input| Ok(Transformed::yes(inputs.next().unwrap_or(input))))?.data;
                plan.map_expressions(|expr| inside(expr).map(Transformed::yes))?.data.recompute_schema()?
            }
        };
        let narrowings = own.iter().filter_map(|edit| if let Edit::Narrow(tests) = edit { Some(tests) } else { None });
        filtered(&plan, narrowings.flatten().cloned())
    }
}

fn clauses(plan: &LogicalPlan) -> Vec<Expr> {
    match plan {
        LogicalPlan::Filter(filter) => split_conjunction(&filter.predicate).into_iter().cloned().collect(),
        LogicalPlan::Join(join) => {
            let op = if join.null_equality == NullEquality::NullEqualsNull {
                Operator::IsNotDistinctFrom
            } else {
                Operator::Eq
            };
            let keys = join.on.iter().map(|(left, right)| binary_expr(left.clone(), op, right.clone()));
            keys.chain(join.filter.iter().flat_map(split_conjunction).cloned()).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn filtered(plan: &LogicalPlan, tests: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    conjunction(tests).map_or(Ok(plan.clone()), |test| LogicalPlanBuilder::from(plan.clone()).filter(test)?.build())
}

pub(super) fn join(left: LogicalPlan, right: LogicalPlan, kind: JoinType, clauses: Vec<Expr>) -> Result<LogicalPlan> {
    let on = conjunction(clauses).or((kind != JoinType::Inner).then(|| lit(true)));
    Join::try_new(
        left.into(),
        right.into(),
        Vec::new(),
        on,
        kind,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )
    .map(LogicalPlan::Join)
}

fn subquery_of(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. })
        | Expr::ScalarSubquery(subquery) => Some(subquery),
        _ => None,
    }
}

pub(super) fn subqueries(expr: &Expr) -> Vec<Subquery> {
    let mut found = Vec::new();
    let visit = |mut part: Expr| {
        found.extend(subquery_of(&mut part).cloned());
        Ok(Transformed::no(part))
    };
    expr.clone().transform_down(visit).map_or(Vec::new(), |_| found)
}

/// Where `change` gives `None`, the subquery stays.
pub(super) fn map_subqueries(expr: Expr, change: impl Fn(&Subquery) -> Result<Option<LogicalPlan>>) -> Result<Expr> {
    let visit = |mut part: Expr| {
        if let Some(subquery) = subquery_of(&mut part)
            && let Some(plan) = change(subquery)?
        {
            subquery.outer_ref_columns = plan.all_out_ref_exprs();
            subquery.subquery = Arc::new(plan);
        }
        Ok(Transformed::yes(part))
    };
    expr.transform_down(visit).data()
}

/// The columns of its own operator's input that an expression reads, its subqueries included.
pub(super) fn columns_of(expr: &Expr) -> Vec<Column> {
    let outer = subqueries(expr).into_iter().flat_map(|subquery| subquery.outer_ref_columns);
    let outer =
        outer.filter_map(|expr| if let Expr::OuterReferenceColumn(_, column) = expr { Some(column) } else { None });
    expr.column_refs().into_iter().cloned().chain(outer).sorted().dedup().collect()
}

pub(super) fn bound(expr: Expr, bindings: &Bindings) -> Result<Expr> {
    let bind = |part: Expr| match &part {
        Expr::OuterReferenceColumn(_, column) if let Some(value) = bindings.get(column) => {
            Ok(Transformed::yes(lit(value.clone())))
        }
        _ => Ok(Transformed::no(part)),
    };
    expr.transform_up(bind).data()
}

pub(super) fn bound_plan(plan: LogicalPlan, bindings: &Bindings) -> Result<LogicalPlan> {
    plan.transform_up(|node| node.map_expressions(|expr| bound(expr, bindings).map(Transformed::yes))).data()
}

/// Whether any operator of the plan meets the test.
pub(super) fn has(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let search = plan.apply(|node| Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }));
    matches!(search, Ok(TreeNodeRecursion::Stop))
}
