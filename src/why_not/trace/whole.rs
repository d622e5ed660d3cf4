//! Operators that need all their input and not only the candidates: limits, windows, `DISTINCT ON` and grouping sets.
//!
//! The candidates show what was wrong below. The operator then runs for real, with that mended.

use datafusion::common::Result;
use datafusion::logical_expr::{Distinct, LogicalPlan, lit};
use itertools::Itertools;

use super::rows::{Columns, Rows, among, builder, called, faults, with_faults};
use super::{Kind, Mark, Need, Tracer, exprs_of};
use crate::why_not::tree::{columns_of, filtered, has};

impl Tracer<'_> {
    pub(super) async fn whole(&mut self, id: usize, need: Need) -> Result<Option<Rows>> {
        let (node, schema) = (&self.tree.nodes[id], self.tree.schema(id));
        let (input, read) = (self.tree.schema(node.inputs[0]), need.clone().reading(&need.tests()));
        let exprs = match &node.plan {
            LogicalPlan::Distinct(Distinct::On(distinct)) => distinct.select_expr.clone(),
            _ => exprs_of(schema),
        };
        let mut rest = read.through(schema, &exprs)?;
        // The null of a grouping set is not in the data.
        let is_rollup = matches!(node.plan, LogicalPlan::Aggregate(_));
        let nulls = rest
            .conditions
            .extract_if(.., |condition| {
                is_rollup && !super::join::rejects_nulls(&condition.test, schema, node.plan.schema())
            })
            .collect_vec();
        let below = rest.take(input);
        rest.conditions.extend(nulls);
        let passed_down = below.tests();
        let Some(candidates) = self.trace(node.inputs[0], below).await? else {
            return Ok(None);
        };
        let carried = among(schema, &read.columns).into_iter().filter_map(|column| {
            let expr = exprs[schema.maybe_index_of_column(&column)?].clone().unalias_nested().data;
            let is_there = columns_of(&expr)
                .iter()
                .all(|own| candidates.plan.schema().has_column(own) && !candidates.unknown.contains(own));
            is_there.then(|| called(expr, &column))
        });
        let plan = builder(&candidates.plan).project(carried.chain([faults()]))?.build()?;
        let as_if =
            Rows { plan, counts: candidates.counts.clone(), unknown: Columns::new() }.padded(schema, &read.columns)?;

        let (mended, drops_rows) =
            (self.best(&candidates), matches!(node.plan, LogicalPlan::Limit(_) | LogicalPlan::Distinct(_)));
        // How a group would rank depends on how its clause is mended, which is not known.
        let is_speculation =
            mended != 0 && drops_rows && has(&node.plan, |below| matches!(below, LogicalPlan::Aggregate(_)));
        let is_idle = matches!(node.plan, LogicalPlan::Window(_)) && as_if.unknown.is_empty();
        if !self.can_relax(mended) || is_speculation || is_idle {
            return Ok(Some(as_if));
        }
        let real = filtered(&self.relaxed(id, mended)?, if drops_rows { need.tests() } else { passed_down })?;
        let real = self.runner.settle(&with_faults(&real, lit(mended))?, &read.columns, Columns::new()).await?;
        match (real.is_empty(), drops_rows) {
            (true, _) => self.blame(&as_if, Mark::new(id, Kind::Rank, need.tests())).map(Some),
            (false, true) => Ok(Some(real)),
            (false, false) => self.meet(id, real, Need { columns: read.columns, ..rest }).await.map(Some),
        }
    }
}
