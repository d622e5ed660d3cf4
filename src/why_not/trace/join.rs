//! Outer, semi and anti joins. The last two are also `INTERSECT` and `EXCEPT`.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinType, Result, ScalarValue};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, binary_expr, ident, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use itertools::Itertools;

use super::region::paired;
use super::rows::{Rows, among, builder, with_faults};
use super::{Condition, Kind, Mark, Need, Role, Tracer};
use crate::planner::replace_columns;
use crate::why_not::tree::{self, bound, columns_of, filtered};

impl Tracer<'_> {
    pub(super) async fn join(&mut self, id: usize, join: &Join, need: Need) -> Result<Option<Rows>> {
        let needs = |side: &DFSchema| {
            need.conditions.iter().any(|condition| rejects_nulls(&condition.test, side, &join.schema))
        };
        // An outer join is an inner one to a row that must have values on its optional side.
        match (join.join_type, needs(join.left.schema()), needs(join.right.schema())) {
            (JoinType::Inner, ..)
            | (JoinType::Left, _, true)
            | (JoinType::Right, true, _)
            | (JoinType::Full, true, true) => self.region(id, need).await,
            (JoinType::Left, ..) | (JoinType::Full, true, _) => self.outer(id, 0, need).await,
            (JoinType::Right, ..) | (JoinType::Full, _, true) => self.outer(id, 1, need).await,
            (JoinType::LeftSemi | JoinType::LeftAnti, ..) => self.semi(id, 0, join.join_type, need).await,
            (JoinType::RightSemi | JoinType::RightAnti, ..) => self.semi(id, 1, join.join_type.swap(), need).await,
            _ => self.full(id, need).await,
        }
    }

    fn clauses(&self, id: usize) -> Result<Vec<Expr>> {
        self.tree.nodes[id].clauses.iter().map(|clause| bound(clause.clone(), &self.bindings)).collect()
    }

    /// The optional side takes part as it really is, as whatever it lacks costs no row.
    async fn outer(&mut self, id: usize, kept: usize, need: Need) -> Result<Option<Rows>> {
        let (inputs, clauses) = (&self.tree.nodes[id].inputs, self.clauses(id)?);
        let (optional, mut need) = (inputs[1 - kept], need.clone().reading(&clauses).reading(&need.tests()));
        let Some(rows) = self.trace(inputs[kept], need.take(self.tree.schema(inputs[kept]))).await? else {
            return Ok(None);
        };
        if !clauses.iter().all(|clause| rows.knows(&columns_of(clause))) {
            let rows = rows.padded(self.tree.schema(id), &need.columns)?;
            return self.meet(id, rows, need).await.map(Some);
        }
        let mut reach = Need { conditions: Vec::new(), columns: need.columns.clone() };
        for edge in self.edges(
            inputs,
            &mut clauses.iter().map(|clause| Mark::new(id, Kind::Clause, vec![clause.clone()])).collect(),
        )? {
            let [own, other] = if edge.ends[0].0 == kept { [0, 1] } else { [1, 0] }.map(|end| edge.ends[end].1.clone());
            let test = self.runner.keys(&rows, own).await?.test(other)?;
            reach.conditions.extend(test.map(|test| Condition { test, role: Role::Reach }));
        }
        let partners = match self.trace(optional, reach).await? {
            Some(partners) => partners.with_only(0)?,
            None => Rows::phantom(self.tree.schema(optional), &need.columns, 1)?.with_only(0)?,
        };
        let rows = self
            .runner
            .settle(&paired(&rows, &partners, JoinType::Left, clauses)?, &need.columns, rows.unknown.clone())
            .await?;
        self.meet(id, rows, need).await.map(Some)
    }

    /// Where either side may be missing, no condition can go down.
    async fn full(&mut self, id: usize, need: Need) -> Result<Option<Rows>> {
        let (plan, need) = (self.relaxed(id, 0)?, need.clone().reading(&need.tests()));
        let rows = self
            .runner
            .settle(&with_faults(&filtered(&plan, need.tests())?, lit(0_u64))?, &need.columns, Default::default())
            .await?;
        match rows.is_empty() {
            false => Ok(Some(rows)),
            true if need.is_narrowed() => Ok(None),
            true => self.outer(id, 0, need).await,
        }
    }

    async fn semi(&mut self, id: usize, kept: usize, kind: JoinType, need: Need) -> Result<Option<Rows>> {
        let (inputs, clauses) = (&self.tree.nodes[id].inputs, self.clauses(id)?);
        let Some(rows) = self.trace(inputs[kept], need.reading(&clauses)).await? else {
            return Ok(None);
        };
        let columns = among(self.tree.schema(inputs[kept]), &clauses.iter().flat_map(columns_of).collect());
        if !rows.knows(&columns) {
            return Ok(Some(rows));
        }
        // The two sides of a set operation often have the same names.
        let (other, clauses) = self.apart(id, inputs[1 - kept])?;
        let mark = Mark::new(id, Kind::Clause, self.clauses(id)?);
        self.mark_by(rows, mark, columns, |keys| tree::join(keys.clone(), other, kind, clauses)).await.map(Some)
    }

    /// The other side of a semi join under names of its own, and the clauses for that.
    fn apart(&self, id: usize, other: usize) -> Result<(LogicalPlan, Vec<Expr>)> {
        let plan = self.relaxed(other, 0)?;
        let LogicalPlan::Join(Join { on, filter: None, .. }) = &self.tree.nodes[id].plan else {
            return Ok((plan, self.clauses(id)?));
        };
        let name = |number: usize| format!("lakediff other {number}");
        let renamed = on.iter().enumerate().map(|(number, (_, right))| right.clone().alias(name(number)));
        let renamed = builder(&plan).project(renamed.collect_vec())?.build()?;
        let clauses = self.clauses(id)?.into_iter().enumerate().map(|(number, clause)| match clause {
            Expr::BinaryExpr(equality) => binary_expr(*equality.left, equality.op, ident(name(number))),
            other => other,
        });
        Ok((renamed, clauses.collect()))
    }
}

/// Whether a test fails for sure if all columns of one side are null.
pub(super) fn rejects_nulls(test: &Expr, side: &DFSchema, both: &Arc<DFSchema>) -> bool {
    let null = |column: &_| {
        Some(lit(ScalarValue::try_new_null(side.qualified_field_from_column(column).ok()?.1.data_type()).ok()?))
    };
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::clone(both)).build());
    let outcome =
        replace_columns(test.clone(), null).and_then(|test| simplifier.simplify(simplifier.coerce(test, both)?));
    matches!(outcome, Ok(Expr::Literal(value, _)) if value != ScalarValue::from(true))
}
