//! Aggregates and `DISTINCT`.
//!
//! A group is worked out once for each set of faults among its rows. So where a value is expected, the rows that a
//! clause dropped can show that they would have given it.

use datafusion::common::{Column, Result};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprFunctionExt, LogicalPlan, Operator, bitwise_and, case, ident, lit,
};
use itertools::Itertools;

use super::rows::{Columns, Faults, Rows, among, builder, called, data_columns, faults, with_faults};
use super::{Condition, Kind, Need, Role, Tracer};
use crate::planner::AnyItem;
use crate::why_not::tree::{bound, columns_of};

/// So many of the likeliest sets of faults are each tried as if mended, where a value is not as expected.
const MAX_MENDED: usize = 8;
const MAX_RANKED: usize = 256;

/// The keys and the needed values of an aggregate, each with its column in the output.
struct Grouping {
    keys: Vec<(Expr, Column)>,
    values: Vec<(Expr, Column)>,
}

impl Tracer<'_> {
    pub(super) async fn aggregate(
        &mut self,
        id: usize,
        keys: &[Expr],
        values: &[Expr],
        mut need: Need,
    ) -> Result<Option<Rows>> {
        let (schema, input) = (self.tree.schema(id), self.tree.nodes[id].inputs[0]);
        let exprs: Vec<_> = keys
            .iter()
            .chain(values)
            .map(|expr| bound(expr.clone().unalias_nested().data, &self.bindings))
            .try_collect()?;
        let mut keyed = exprs.iter().cloned().zip(schema.columns()).collect_vec();
        let mut summed = keyed.split_off(keys.len());
        let is_key = |column: &Column| schema.maybe_index_of_column(column).is_some_and(|index| index < keys.len());
        let of_keys =
            need.conditions.extract_if(.., |condition| columns_of(&condition.test).iter().all(is_key)).collect();
        let mut below = Need { conditions: of_keys, columns: Columns::new() }
            .through(schema, &exprs)?
            .reading(&exprs[..keys.len()]);

        let element = self.take_element(&mut need, &summed, is_key)?;
        for condition in need.conditions.iter_mut().filter(|condition| condition.role == Role::Asked) {
            let is_count = |(value, column): &(Expr, Column)| {
                function(value) == Some("count") && condition.test.column_refs().contains(column)
            };
            condition.role = if summed.iter().any(is_count) { Role::Count } else { Role::Asked };
        }
        let need = need.clone().reading(&need.tests());
        summed.retain(|(_, column)| among(schema, &need.columns).contains(column));
        let mut grouping = Grouping { keys: keyed, values: summed };

        // An element of a list is a row of the input, and the group is that of the row.
        let mut mended = 0;
        if let Some(element) = element {
            let mut with_element = Need::new(vec![element], []).through(schema, &exprs[..keys.len()])?;
            with_element =
                Need { conditions: [below.conditions.clone(), with_element.conditions].concat(), ..below.clone() };
            let Some(rows) = self.trace(input, with_element).await? else {
                return Ok(None);
            };
            mended = self.best(&rows);
            if grouping.values.is_empty() || !self.can_relax(mended) {
                grouping.values.clear();
                return self.groups(id, &grouping, &rows, need).await.map(Some);
            }
            for (key, _) in &grouping.keys {
                let test = self.runner.keys(&rows.with_only(mended)?, key.clone()).await?.test(key.clone())?;
                below
                    .conditions
                    .extend(test.map(|test| Condition { test: test.or(key.clone().is_null()), role: Role::Reach }));
            }
        }
        let seen = self.seen.clone();
        let Some(mut rows) = self.trace(input, below.reading(grouping.values.iter().map(|(value, _)| value))).await?
        else {
            return Ok(None);
        };
        if mended != 0 {
            let clauses = self.marks_of(mended).map(|(_, mark)| (mark.node, mark.clause)).collect_vec();
            let again =
                self.marks_of(!0).filter(|(_, mark)| clauses.contains(&(mark.node, mark.clause))).map(|(bit, _)| bit);
            let plan = with_faults(&rows.plan, bitwise_and(faults(), lit(!again.sum::<Faults>())))?;
            rows = self.runner.settle(&plan, &data_columns(&rows.plan).collect(), rows.unknown.clone()).await?;
            self.seen.extend(seen);
        }
        if self.has(self.best(&rows), &[Kind::Partner, Kind::Data, Kind::Untraced, Kind::EmptyList, Kind::Value]) {
            grouping.values.clear();
        }
        self.groups(id, &grouping, &rows, need).await?.with_more(mended).map(Some)
    }

    /// What is asked of one element of an `array_agg`, as a condition on the rows that it collects.
    fn take_element(
        &self,
        need: &mut Need,
        values: &[(Expr, Column)],
        is_key: impl Fn(&Column) -> bool,
    ) -> Result<Option<Condition>> {
        let mut elements = Vec::new();
        for (number, Condition { test, role }) in need.conditions.iter().enumerate() {
            let list = AnyItem::list_of(test).and_then(Expr::try_as_col);
            if let Some((Expr::AggregateFunction(call), column)) =
                values.iter().find(|(value, column)| Some(column) == list && function(value) == Some("array_agg"))
                && call.params.filter.is_none()
                && columns_of(test).iter().all(|other| other == column || is_key(other))
            {
                elements.extend(AnyItem::for_item(test, &call.params.args[0])?.map(|test| (number, test, *role)));
            }
        }
        let Ok((number, test, role)) = elements.into_iter().exactly_one() else {
            return Ok(None);
        };
        need.conditions.remove(number);
        Ok(Some(Condition { test, role }))
    }

    async fn groups(&mut self, id: usize, grouping: &Grouping, rows: &Rows, need: Need) -> Result<Rows> {
        let unknown = grouping.keys.iter().chain(&grouping.values).filter(|(expr, _)| !rows.knows(&columns_of(expr)));
        let unknown: Columns = unknown.map(|(_, column)| column.clone()).collect();
        let wanted: Columns =
            grouping.keys.iter().map(|(_, column)| column.clone()).chain(need.columns.clone()).collect();
        let need = Need { columns: wanted.clone(), ..need };
        let settle = async |this: &Self, plans: Vec<LogicalPlan>| {
            let mut plans = plans.into_iter();
            let first = plans.next().map_or_else(|| grouping.apply(rows, None), Ok)?;
            let all = plans.try_fold(builder(&first), |all, plan| all.union(plan))?;
            let named = grouping
                .keys
                .iter()
                .chain(&grouping.values)
                .enumerate()
                .map(|(number, (_, column))| called(ident(format!("grouped_{number}")), column));
            let groups =
                this.runner.settle(&all.project(named.chain([faults()]))?.build()?, &wanted, unknown.clone()).await?;
            groups.padded(this.tree.schema(id), &wanted)
        };

        let mut plans = vec![grouping.apply(rows, None)?];
        // With no keys, there is a row even if there is no input.
        if grouping.keys.is_empty() && !grouping.values.is_empty() && !rows.counts.contains_key(&0) {
            plans.push(grouping.apply(rows, Some(0))?);
        }
        let mut groups = settle(self, plans.clone()).await?;
        let is_bounded_above = |condition: &Condition| {
            !matches!(
                condition.test,
                Expr::BinaryExpr(BinaryExpr {
                    op: Operator::Eq | Operator::IsDistinctFrom | Operator::Gt | Operator::GtEq,
                    ..
                }) | Expr::IsNotNull(_)
            )
        };
        // Fewer rows would meet an upper bound by chance, and they say nothing of a count.
        let only_best =
            need.conditions.iter().any(|condition| is_bounded_above(condition) || condition.role == Role::Count);
        if only_best {
            groups = self.best_of_each(grouping, groups, rows).await?;
        }
        groups = self.meet(id, groups, need.clone()).await?;
        if self.has(self.best(&groups), &[Kind::Value, Kind::Count]) && !grouping.values.is_empty() {
            let likeliest =
                self.ranked(&rows.counts).into_iter().filter(|&faults| faults != 0).take(MAX_MENDED).collect_vec();
            let mended = likeliest.iter().copied().chain(likeliest.iter().copied().reduce(|a, b| a | b)).unique();
            let plans: Vec<_> = mended.map(|faults| grouping.apply(rows, Some(faults))).try_collect()?;
            if !plans.is_empty() {
                let others = settle(self, plans).await?;
                let others = self.meet(id, others, need).await?;
                groups = if self.cost(self.best(&others)) < self.cost(self.best(&groups)) { others } else { groups };
            }
        }
        self.best_of_each(grouping, groups, rows).await
    }

    async fn best_of_each(&self, grouping: &Grouping, groups: Rows, rows: &Rows) -> Result<Rows> {
        let counts =
            groups.counts.keys().map(|&faults| (faults, rows.counts.get(&faults).copied().unwrap_or(0))).collect();
        let ranked = self.ranked(&counts);
        let [first, rest @ ..] = &ranked[..ranked.len().min(MAX_RANKED)] else { return Ok(groups) };
        if rest.is_empty() {
            return Ok(groups);
        }
        let start = case(faults()).when(lit(*first), lit(0));
        let rank =
            rest.iter().zip(1..).fold(start, |mut cases, (&faults, rank)| cases.when(lit(faults), lit(rank))).end()?;
        let keys = grouping.keys.iter().map(|(_, column)| column.clone().into()).collect();
        let place =
            row_number().partition_by(keys).order_by(vec![rank.sort(true, false)]).build()?.alias("lakediff place");
        let plan = builder(&groups.plan).window([place])?.filter(ident("lakediff place").eq(lit(1_u64)))?.build()?;
        self.runner.settle(&plan, &data_columns(&groups.plan).collect(), groups.unknown).await
    }
}

impl Grouping {
    /// Over the rows that have no faults but the `mended` ones, or else over those with each set of faults apart.
    fn apply(&self, rows: &Rows, mended: Option<Faults>) -> Result<LogicalPlan> {
        let mut named = self
            .keys
            .iter()
            .chain(&self.values)
            .enumerate()
            .map(|(number, (expr, _))| expr.clone().alias(format!("grouped_{number}")));
        let keys = named.by_ref().take(self.keys.len()).chain(mended.is_none().then(faults)).collect_vec();
        let input = mended.map_or(Ok(rows.clone()), |mended| rows.with_only(mended))?;
        let groups = builder(&input.plan).aggregate(keys, named)?.build()?;
        with_faults(&groups, mended.map_or_else(faults, lit))
    }
}

fn function(value: &Expr) -> Option<&str> {
    if let Expr::AggregateFunction(AggregateFunction { func, .. }) = value { Some(func.name()) } else { None }
}
