//! Puts the faults of the chosen candidates into words.

use std::collections::HashMap;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::{JoinType, Result, ScalarValue};
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::expr::{AggregateFunction, InList, InSubquery};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, Limit, LogicalPlan, bitwise_and, lit};
use futures::TryStreamExt;
use itertools::Itertools;

use super::rows::{Faults, Rows, builder, count_with_only, faults, has_only};
use super::{Kind, Mark, Tracer};
use crate::phrases::counted;
use crate::why_not::Verdict;
use crate::why_not::text::{self, sql};
use crate::why_not::tree::{columns_of, filtered, has, subqueries};

#[derive(Clone, Debug)]
pub(in crate::why_not) struct Fault {
    pub node: usize,
    pub clause: Option<usize>,
    pub kind: Kind,
    pub verdict: Verdict,
    pub reason: String,
    /// What the rows failed.
    pub tests: Vec<Expr>,
    pub cost: u32,
}

/// How many candidates went into each operator, and how many came out.
pub(in crate::why_not) type Traffic = HashMap<usize, [u64; 2]>;

impl Tracer<'_> {
    /// For the candidates that have no faults but the `chosen`.
    pub async fn conclude(&self, chosen: Faults) -> Result<(Vec<Fault>, Traffic)> {
        let (mut all, mut traffic) = (Vec::new(), Traffic::new());
        let mut own = HashMap::<usize, Faults>::new();
        for (bit, mark) in self.marks_of(chosen).collect_vec() {
            let inside = if mark.kind == Kind::Clause {
                self.inside(bit, chosen, mark, &mut traffic).await?
            } else {
                Vec::new()
            };
            if !inside.is_empty() {
                all.extend(inside);
                continue;
            }
            let (node, verdict, reason) = match mark.kind {
                Kind::Untraced => {
                    (mark.node, Verdict::Unknown, self.untraceable(mark.node).unwrap_or_default().to_owned())
                }
                Kind::Count => {
                    let node = &self.tree.nodes[mark.node];
                    let place = match node.inputs.first() {
                        _ if counts_only_some(&node.plan, &mark.tests) => mark.node,
                        input => self.first_with_count(input.copied().unwrap_or(mark.node), chosen),
                    };
                    let rows = counted(self.passed(place, chosen).unwrap_or(0) as usize, "candidate row");
                    let wanted = mark.tests.iter().map(sql).join(" AND ");
                    (
                        place,
                        Verdict::WrongCount,
                        if place == mark.node {
                            format!("no candidate row has {wanted}")
                        } else {
                            format!("it gives {rows}, which does not make {wanted}")
                        },
                    )
                }
                _ => {
                    *own.entry(mark.node).or_default() |= bit;
                    (mark.node, Verdict::Blocking, self.reason(bit, chosen, mark).await?)
                }
            };
            all.push(Fault {
                node,
                clause: mark.clause,
                kind: mark.kind,
                verdict,
                reason,
                tests: mark.tests.clone(),
                cost: self.cost(bit),
            });
        }
        for mark in self.marks_of(chosen).flat_map(|(_, mark)| &mark.others) {
            let (reason, tests) = (not_in_data(mark), mark.tests.clone());
            all.push(Fault {
                node: mark.node,
                clause: None,
                kind: mark.kind,
                verdict: Verdict::Blocking,
                reason,
                tests,
                cost: 0,
            });
        }
        for (id, node) in self.tree.nodes.iter().enumerate() {
            let inputs = node.inputs.iter().filter_map(|&input| self.passed(input, chosen));
            if let Some(out) = self.passed(id, chosen & !own.get(&id).copied().unwrap_or(0)) {
                traffic.entry(id).or_insert([inputs.reduce(u64::saturating_add).unwrap_or(out), out]);
            }
        }
        Ok((all, traffic))
    }

    /// The candidates that an operator gives, with these faults mended.
    pub fn passed(&self, id: usize, mended: Faults) -> Option<u64> {
        match self.factors(id).as_slice() {
            _ if let Some(counts) = self.seen.get(&id) => Some(count_with_only(counts, mended)),
            [_] => None,
            factors => factors.iter().filter_map(|&factor| self.passed(factor, mended)).reduce(u64::saturating_mul),
        }
    }

    /// The lowest operator from which the count stays as it is up to this one.
    pub fn first_with_count(&self, id: usize, mended: Faults) -> usize {
        let node = &self.tree.nodes[id];
        match node.inputs[..] {
            _ if matches!(node.plan, LogicalPlan::Aggregate(_) | LogicalPlan::Unnest(_)) => id,
            [input] if self.passed(input, mended) == self.passed(id, mended) && self.factors(input).len() == 1 => {
                self.first_with_count(input, mended)
            }
            _ => id,
        }
    }

    /// The chosen candidates that have this fault.
    pub(super) fn failing(&self, rows: &Rows, bit: Faults, chosen: Faults) -> Result<LogicalPlan> {
        filtered(&rows.plan, [has_only(chosen), bitwise_and(faults(), lit(bit)).not_eq(lit(0_u64))])
    }

    async fn reason(&self, bit: Faults, chosen: Faults, mark: &Mark) -> Result<String> {
        let node = &self.tree.nodes[mark.node];
        let tests =
            mark.clause.map_or_else(|| mark.tests.iter().map(sql).join(" AND "), |number| text::clause(node, number));
        let Some(rows) = &mark.rows else { return Ok(tests) };
        let failed = count_with_only(&rows.counts, chosen) - count_with_only(&rows.counts, chosen & !bit);
        let candidates = if failed == 1 { "the candidate row".to_owned() } else { format!("{failed} candidate rows") };
        let nulls = self.nulls(rows, bit, chosen, mark).await?;
        Ok(match (mark.kind, &node.plan) {
            (Kind::Data, _) => not_in_data(mark),
            (Kind::Value, _) => format!("the row is there, but does not have {tests}{nulls}"),
            (Kind::EmptyList, _) => format!(
                "{} is {} for {candidates}",
                tests.replace("unnest(", "the list in unnest("),
                if nulls.is_empty() { "empty" } else { "NULL" }
            ),
            (Kind::Rank, LogicalPlan::Limit(limit)) => self.rank(limit, mark, chosen & !bit).await?,
            (Kind::Rank, _) => "another row with the same key comes first".to_owned(),
            (Kind::Partner, _) => format!("{tests} finds no partner{nulls}"),
            (_, LogicalPlan::Join(Join { join_type: JoinType::LeftAnti | JoinType::RightAnti, .. })) => {
                format!("the other side has a row with {tests}, which takes {candidates} out")
            }
            (_, LogicalPlan::Join(_)) if mark.clause.is_none() => {
                format!("the other side has no row with {tests}{nulls}")
            }
            _ => format!("{tests} fails for {candidates}{nulls}{}", self.rivals(rows, bit, chosen)),
        })
    }

    /// Says so if all the failing rows have a null in what the test reads.
    async fn nulls(&self, rows: &Rows, bit: Faults, chosen: Faults, mark: &Mark) -> Result<String> {
        if let Some(cause) = mark.tests.iter().find_map(written_null) {
            return Ok(format!(": {cause}"));
        }
        let mut operands = Vec::new();
        for test in &mark.tests {
            let sides =
                if let Expr::BinaryExpr(binary) = test { vec![&*binary.left, &*binary.right] } else { Vec::new() };
            let sides = sides.into_iter().filter(|side| side.any_column_refs() && subqueries(side).is_empty()).cloned();
            operands.extend(columns_of(test).into_iter().map(Expr::from).chain(sides));
        }
        let is_there = |operand: &Expr| {
            columns_of(operand)
                .iter()
                .all(|column| rows.plan.schema().has_column(column) && !rows.unknown.contains(column))
        };
        let operands = operands.into_iter().filter(is_there).unique().collect_vec();
        let counts = operands
            .iter()
            .enumerate()
            .map(|(number, operand)| count(operand.clone()).alias(format!("filled_{number}")));
        let filled =
            builder(&self.failing(rows, bit, chosen)?).aggregate(Vec::<Expr>::new(), counts.chain([count(lit(1))]))?;
        let filled = self.runner.collect(&filled.build()?).await?;
        if let Some((null, _)) =
            operands.iter().zip(filled.columns()).find(|(_, count)| count.as_primitive::<Int64Type>().value(0) == 0)
        {
            let is_optional = |id: usize| match &self.tree.nodes[id].plan {
                LogicalPlan::Join(join) => {
                    let optional = [(&join.right, JoinType::Left), (&join.left, JoinType::Right)].into_iter();
                    let mut optional = optional.filter(|(_, kind)| [*kind, JoinType::Full].contains(&join.join_type));
                    id != mark.node && optional.any(|(side, _)| super::is_about(null, side.schema()))
                }
                _ => false,
            };
            let source = if self.tree.below(mark.node).any(is_optional) {
                ", as on a row for which the outer join found no partner"
            } else {
                ""
            };
            return Ok(format!(": {} is NULL{source}", sql(null)));
        }
        if let [Expr::InSubquery(InSubquery { subquery, negated: true, .. })] = &mark.tests[..]
            && subquery.outer_ref_columns.is_empty()
        {
            let nulls = builder(&subquery.subquery)
                .filter(Expr::from(subquery.subquery.schema().qualified_field(0)).is_null())?;
            if self.runner.collect(&nulls.limit(0, Some(1))?.build()?).await?.num_rows() > 0 {
                return Ok(": the subquery gives a NULL, and then NOT IN is never true".to_owned());
            }
        }
        Ok(String::new())
    }

    /// Other candidates may have been lost in another way that is just as simple.
    fn rivals(&self, rows: &Rows, bit: Faults, chosen: Faults) -> String {
        let others = rows.counts.keys().filter(|&&faults| faults & bit == 0).map(|faults| faults & !chosen);
        let others = others.filter(|others| others.count_ones() == 1).unique().flat_map(|other| self.marks_of(other));
        let names =
            others.filter_map(|(_, mark)| Some(text::clause(&self.tree.nodes[mark.node], mark.clause?))).join(" or ");
        if names.is_empty() { names } else { format!("; other candidates fail {names} instead") }
    }

    async fn rank(&self, limit: &Limit, mark: &Mark, mended: Faults) -> Result<String> {
        let input = self.relaxed(self.tree.nodes[mark.node].inputs[0], mended)?;
        let fits = conjunction(mark.tests.clone()).unwrap_or(lit(true)).is_true();
        let (mut batches, mut place) = (self.runner.stream(&builder(&input).project([fits])?.build()?).await?, 1);
        while let Some(batch) = batches.try_next().await? {
            let found = batch.column(0).as_boolean().values().set_indices().next();
            place += found.unwrap_or(batch.num_rows());
            if found.is_some() {
                break;
            }
        }
        let is_sorted = has(&limit.input, |below| matches!(below, LogicalPlan::Sort(_)));
        Ok(if is_sorted {
            format!("the row is cut off: it is number {place} in this order")
        } else {
            "the row is cut off, and with no ORDER BY any row may be".to_owned()
        })
    }
}

/// Whether the tests are about a count that leaves some of its input's rows out.
fn counts_only_some(plan: &LogicalPlan, tests: &[Expr]) -> bool {
    let LogicalPlan::Aggregate(aggregate) = plan else { return false };
    let mut values = aggregate.aggr_expr.iter().rev().zip(aggregate.schema.columns().into_iter().rev());
    values.any(|(value, column)| {
        let Expr::AggregateFunction(AggregateFunction { func, params }) = value.clone().unalias_nested().data else {
            return false;
        };
        let is_partial = params.filter.is_some() || params.args.iter().any(Expr::any_column_refs);
        func.name() == "count" && is_partial && tests.iter().any(|test| test.column_refs().contains(&column))
    })
}

/// What a `NULL` in the text of a test does to it.
fn written_null(test: &Expr) -> Option<&'static str> {
    let is_null = |operand: &Expr| operand.as_literal().is_some_and(ScalarValue::is_null);
    match test {
        Expr::InList(InList { list, negated: true, .. }) if list.iter().any(is_null) => {
            Some("the list has a NULL, and then NOT IN is never true")
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.returns_null_on_null() && (is_null(left) || is_null(right)) =>
        {
            Some("a comparison with NULL is never true; use IS NULL or IS NOT NULL")
        }
        _ => None,
    }
}

fn not_in_data(Mark { tests, is_near_miss, .. }: &Mark) -> String {
    match tests.iter().map(sql).join(" AND ") {
        _ if tests.is_empty() => "it has no rows".to_owned(),
        tests if *is_near_miss => format!("no row that fits otherwise has {tests}"),
        tests => format!("no row has {tests}"),
    }
}
