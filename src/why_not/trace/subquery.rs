//! Subqueries. A clause with one is tested as a whole, and if it is to blame, the subquery gets a question of its own.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, JoinType, Result, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator, binary_expr, lit};

use super::reasons::{Fault, Traffic};
use super::rows::{Faults, Rows, among, builder};
use super::{Condition, Kind, Mark, Need, Role, Tracer};
use crate::planner::replace_columns;
use crate::why_not::tree::{columns_of, filtered, map_subqueries, subqueries};

/// A subquery is asked about so many of the rows that failed its clause.
const MAX_WITNESSES: usize = 3;

/// A value of the subquery, and how it should compare with one of the outer row.
type Comparison = (Expr, Operator, Expr);

impl Tracer<'_> {
    /// The same test for these rows, with subqueries that read only what has their keys.
    pub(super) async fn narrowed(&self, rows: &Rows, mut test: Expr) -> Result<Expr> {
        let mut reaches = Vec::new();
        for subquery in subqueries(&test) {
            let mut filters = Vec::new();
            subquery.subquery.exists(|node| {
                filters.extend(if let LogicalPlan::Filter(filter) = node { Some(filter.clone()) } else { None });
                Ok(false)
            })?;
            for filter in filters {
                for (inner, outer) in split_conjunction(&filter.predicate).into_iter().filter_map(correlation) {
                    if rows.plan.schema().has_column(outer)
                        && inner.get_type(filter.input.schema())?
                            == Expr::from(outer.clone()).get_type(rows.plan.schema())?
                    {
                        let reach = self.runner.keys(rows, outer.clone().into()).await?.test(inner.clone())?;
                        reaches.extend(reach.map(|reach| (filter.predicate.clone(), reach)));
                    }
                }
            }
        }
        let narrow = |node: LogicalPlan| match &node {
            LogicalPlan::Filter(filter) => {
                let own = reaches
                    .iter()
                    .filter(|(predicate, _)| *predicate == filter.predicate)
                    .map(|(_, reach)| reach.clone());
                filtered(&filter.input, own.chain([filter.predicate.clone()])).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        };
        test = map_subqueries(test, |subquery| {
            LogicalPlan::clone(&subquery.subquery).transform_up(narrow).data().map(Some)
        })?;
        if let Expr::InSubquery(InSubquery { expr, subquery, negated: false }) = &mut test {
            let inner = Expr::from(subquery.subquery.schema().qualified_field(0));
            if subquery.outer_ref_columns.is_empty()
                && inner.get_type(subquery.subquery.schema())? == expr.get_type(rows.plan.schema())?
            {
                let reach = self.runner.keys(rows, Expr::clone(expr)).await?.test(inner)?;
                subquery.subquery = filtered(&subquery.subquery, reach)?.into();
            }
        }
        Ok(test)
    }

    /// The operator that should have given a row, and what that should meet, in terms of the outer row's columns.
    fn question(&self, mark: &Mark) -> Option<(usize, Vec<Comparison>, Vec<Column>)> {
        let node = &self.tree.nodes[mark.node];
        if let LogicalPlan::Join(Join { join_type: JoinType::LeftSemi, on, filter, .. }) = &node.plan {
            let equalities = filter.iter().flat_map(split_conjunction).map(|clause| match clause {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                    if super::is_about(left, self.tree.schema(node.inputs[0])) =>
                {
                    Some((*left.clone(), *right.clone()))
                }
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => Some((*right.clone(), *left.clone())),
                _ => None,
            });
            let pairs = on.iter().cloned().map(Some).chain(equalities).collect::<Option<Vec<_>>>()?;
            return Some((
                node.inputs[1],
                pairs.into_iter().map(|(outer, inner)| (inner, Operator::IsNotDistinctFrom, outer)).collect(),
                Vec::new(),
            ));
        }
        let (subquery, outer) = match &node.clauses[mark.clause?] {
            Expr::Exists(Exists { subquery, negated: false }) => (subquery, None),
            Expr::InSubquery(InSubquery { expr, subquery, negated: false }) => (subquery, Some(expr)),
            // A bound that the row misses may well be right, but one that is null is not.
            Expr::BinaryExpr(BinaryExpr { op, .. }) if op.supports_propagation() && *op != Operator::Eq => {
                let [subquery] = &subqueries(&node.clauses[mark.clause?])[..] else { return None };
                let is_filled = (
                    Expr::from(subquery.subquery.schema().qualified_field(0)),
                    Operator::IsDistinctFrom,
                    lit(ScalarValue::Null),
                );
                return Some((
                    self.tree.subquery(mark.node, subquery)?,
                    vec![is_filled],
                    columns_of(&Expr::ScalarSubquery(subquery.clone())),
                ));
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => match (&**left, &**right) {
                (_, Expr::ScalarSubquery(subquery)) => (subquery, Some(left)),
                (Expr::ScalarSubquery(subquery), _) => (subquery, Some(right)),
                _ => return None,
            },
            _ => return None,
        };
        let value =
            |outer: &Expr| (Expr::from(subquery.subquery.schema().qualified_field(0)), Operator::Eq, outer.clone());
        let correlated = columns_of(&Expr::ScalarSubquery(subquery.clone()));
        let values = outer.filter(|outer| subqueries(outer).is_empty()).map(|outer| value(outer)).into_iter().collect();
        Some((self.tree.subquery(mark.node, subquery)?, values, correlated))
    }

    /// The faults inside a subquery, if it is a clause there and not the data that keeps the row out.
    pub(super) async fn inside(
        &self,
        bit: Faults,
        chosen: Faults,
        mark: &Mark,
        traffic: &mut Traffic,
    ) -> Result<Vec<Fault>> {
        let (Some((subquery, values, correlated)), Some(rows)) = (self.question(mark), &mark.rows) else {
            return Ok(Vec::new());
        };
        let read = values.iter().flat_map(|(.., outer)| columns_of(outer)).chain(correlated).collect();
        let (columns, failed) = (among(rows.plan.schema(), &read), self.failing(rows, bit, chosen)?);
        let witnesses = builder(&failed)
            .project(columns.iter().cloned().map(Expr::from).chain([lit(0).alias("lakediff none")]))?
            .distinct()?;
        let order = witnesses.schema().columns().into_iter().map(|column| Expr::from(column).sort(true, false));
        let witnesses = self.runner.collect(&witnesses.sort(order)?.limit(0, Some(MAX_WITNESSES))?.build()?).await?;

        let mut best = None::<(u32, Tracer, Rows)>;
        for row in 0..witnesses.num_rows() {
            let own = witnesses.columns().iter().map(|column| ScalarValue::try_from_array(column, row));
            let mut tracer = Tracer::new(self.tree, self.runner, self.is_cautious);
            tracer.bindings = columns.iter().cloned().zip(own.collect::<Result<Vec<_>>>()?).collect();
            let condition = |(inner, op, outer): &Comparison| {
                let value = replace_columns(outer.clone(), |column| tracer.bindings.get(column).cloned().map(lit))?;
                Ok(Condition { test: binary_expr(inner.clone(), *op, value), role: Role::Asked })
            };
            let need = Need::new(values.iter().map(condition).collect::<Result<_>>()?, []);
            let Some(rows) = tracer.trace(subquery, need).await? else { continue };
            let (faults, is_data) = (tracer.best(&rows), [Kind::Data, Kind::Value, Kind::Count, Kind::Untraced]);
            if faults != 0
                && !tracer.has(faults, &is_data)
                && best.as_ref().is_none_or(|(cost, ..)| tracer.cost(faults) < *cost)
            {
                best = Some((tracer.cost(faults), tracer, rows));
            }
        }
        let Some((_, tracer, rows)) = best else {
            return Ok(Vec::new());
        };
        let (faults, inner) = Box::pin(tracer.conclude(tracer.best(&rows))).await?;
        traffic.extend(inner);
        Ok(faults)
    }
}

/// The inner side and the outer column of an equality between a subquery and its outer row.
fn correlation(clause: &Expr) -> Option<(&Expr, &Column)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = clause else { return None };
    match (&**left, &**right) {
        (Expr::OuterReferenceColumn(_, outer), inner @ Expr::Column(_))
        | (inner @ Expr::Column(_), Expr::OuterReferenceColumn(_, outer)) => Some((inner, outer)),
        _ => None,
    }
}
