//! Inner joins and filters: some inputs, and the clauses between them.
//!
//! The input that the question says most about is read first, and its keys narrow the next. An equality between two
//! inputs stays a join for as long as any row gets through it. Only then is it cut, and marks rows like a filter.

use std::collections::HashMap;

use datafusion::common::{JoinType, Result};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, bitwise_or, ident, lit};
use datafusion::prelude::coalesce;
use itertools::Itertools;

use super::rows::{Columns, FAULTS, Rows, builder, data_columns, faults, has_only, with_faults};
use super::runner::Keys;
use super::{Condition, Kind, Mark, Need, Role, Tracer, comparable, is_about};
use crate::lake::Table;
use crate::why_not::tree::{self, bound, columns_of};

/// Inputs that nothing joins any more are paired in full, up to about so many rows.
const MAX_PAIRS: u64 = 1 << 20;

/// An equality between two inputs.
pub(super) struct Edge {
    pub mark: Mark,
    /// Each input's number, and its side of the equality.
    pub ends: [(usize, Expr); 2],
    is_cut: bool,
}

struct Input {
    id: usize,
    need: Need,
    rows: Option<Rows>,
}

struct Region {
    inputs: Vec<Input>,
    edges: Vec<Edge>,
    /// By the number of an edge and of its end.
    keys: HashMap<(usize, usize), Keys>,
    /// The columns that are read after the joins.
    wanted: Columns,
}

impl Region {
    /// The edges that are not cut between an input and some others, each with the end that is at the other.
    fn links(&self, input: usize, is_other: impl Fn(usize) -> bool) -> Vec<(usize, usize)> {
        let ends = self.edges.iter().enumerate().filter(|(_, edge)| !edge.is_cut).cartesian_product([0, 1]);
        ends.filter(|((_, edge), end)| edge.ends[1 - end].0 == input && is_other(edge.ends[*end].0))
            .map(|((number, _), end)| (number, end))
            .collect()
    }

    /// Those to inputs that have been read, where both sides are known.
    fn known_links(&self, input: usize, is_other: impl Fn(usize) -> bool) -> Vec<(usize, usize)> {
        let is_known = |(own, expr): &(usize, Expr)| {
            self.inputs[*own].rows.as_ref().map_or(*own == input, |rows| rows.knows(&columns_of(expr)))
        };
        self.links(input, is_other)
            .into_iter()
            .filter(|&(edge, _)| self.edges[edge].ends.iter().all(is_known))
            .collect()
    }
}

impl Tracer<'_> {
    /// For a filter or a join. A filter takes the cross joins below it along.
    pub(super) async fn region(&mut self, id: usize, mut need: Need) -> Result<Option<Rows>> {
        let ids = self.tree.nodes[id].inputs.iter().flat_map(|&input| self.factors(input)).collect_vec();
        let mut marks = Vec::new();
        for (number, written) in self.tree.nodes[id].clauses.iter().enumerate() {
            let test = bound(written.clone(), &self.bindings)?;
            match written {
                _ if written.is_volatile() => {}
                // What ties a subquery to its outer row says which rows are meant.
                Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. }) if test != *written => {
                    need.conditions.push(Condition { test, role: Role::Asked })
                }
                _ => marks.push(Mark::of_clause(id, number, test)),
            }
        }
        need = need.reading(marks.iter().flat_map(|mark| &mark.tests));
        let edges = self.edges(&ids, &mut marks)?;
        let mut inputs =
            ids.into_iter().map(|id| Input { id, need: need.take(self.tree.schema(id)), rows: None }).collect_vec();
        let need = need.clone().reading(&need.tests());
        inputs.iter_mut().for_each(|input| input.need.columns = need.columns.clone());
        let mut region = Region { inputs, edges, keys: HashMap::new(), wanted: need.columns.clone() };

        let Some(mut rows) =
            (if self.read_inputs(&mut region).await? { self.join_inputs(&mut region).await? } else { None })
        else {
            return Ok(None);
        };
        let cuts = region.edges.into_iter().filter(|edge| edge.is_cut).collect_vec();
        // These are only the rows that a join further up could use, and it may be that one which loses them.
        if !cuts.is_empty()
            && [Need::is_asked, Need::is_narrowed].iter().all(|is| region.inputs.iter().any(|input| is(&input.need)))
        {
            return Ok(None);
        }
        for Edge { mark, .. } in cuts {
            let mark = Mark { kind: Kind::Partner, ..mark };
            match rows.knows(&columns_of(&mark.tests[0])) {
                true => marks.push(mark),
                false => rows = self.blame(&rows, mark)?,
            }
        }
        let rows = self.mark(rows, marks, &need.columns).await?;
        self.meet(id, rows, need).await.map(Some)
    }

    pub(super) fn factors(&self, id: usize) -> Vec<usize> {
        let node = &self.tree.nodes[id];
        match &node.plan {
            LogicalPlan::Join(join)
                if join.join_type == JoinType::Inner && node.clauses.is_empty() && self.untraceable(id).is_none() =>
            {
                node.inputs.iter().flat_map(|&input| self.factors(input)).collect()
            }
            _ => vec![id],
        }
    }

    /// Takes the equalities between two inputs out of `marks`. One that each branch of an `OR` has is copied.
    pub(super) fn edges(&self, inputs: &[usize], marks: &mut Vec<Mark>) -> Result<Vec<Edge>> {
        let home = |expr: &Expr| {
            inputs.iter().position(|&input| expr.any_column_refs() && is_about(expr, self.tree.schema(input)))
        };
        let mut edges = Vec::new();
        for mark in std::mem::take(marks) {
            let (test, before) = (&mark.tests[0], edges.len());
            for common in common_conjuncts(test) {
                if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = common
                    && let Some((a, b)) = home(left).zip(home(right)).filter(|(a, b)| a != b)
                    && let Some([left, right]) =
                        comparable([left, right], [a, b].map(|input| self.tree.schema(inputs[input])))?
                {
                    edges.push(Edge {
                        mark: Mark { tests: vec![common.clone()], ..mark.clone() },
                        ends: [(a, left), (b, right)],
                        is_cut: false,
                    });
                }
            }
            if edges.get(before).is_none_or(|edge| edge.mark.tests != mark.tests) {
                marks.push(mark);
            }
        }
        Ok(edges)
    }

    /// The size of the files that an operator reads.
    fn bytes(&self, id: usize) -> u64 {
        let table = |id: usize| match &self.tree.nodes[id].plan {
            LogicalPlan::TableScan(scan) => {
                source_as_provider(&scan.source).ok().map(|provider| Table::new("", provider))
            }
            _ => None,
        };
        self.tree.below(id).filter_map(table).map(|table| table.files().iter().map(|file| file.size).sum::<u64>()).sum()
    }

    /// Gives false if an input has none of the keys that the need was narrowed to.
    async fn read_inputs(&mut self, region: &mut Region) -> Result<bool> {
        loop {
            let is_read = |input: usize| region.inputs[input].rows.is_some();
            let urgency = |input: usize| {
                let Input { id, need, .. } = &region.inputs[input];
                let is_linked = !region.known_links(input, is_read).is_empty();
                let is_free = !region.edges.iter().any(|edge| edge.ends.iter().any(|(own, _)| *own == input));
                let is_first = !(0..region.inputs.len()).any(is_read);
                let rank =
                    [is_linked && need.is_asked(), need.is_asked(), need.is_narrowed(), is_linked, is_first, is_free];
                Some((rank.iter().position(|&is| is)?, self.bytes(*id), input))
            };
            let Some((.., input)) = (0..region.inputs.len()).filter(|&input| !is_read(input)).filter_map(urgency).min()
            else {
                break;
            };
            let links = region.known_links(input, is_read);
            let mut reaches = Vec::new();
            for &(edge, end) in &links {
                let near = region.edges[edge].ends[1 - end].1.clone();
                reaches.push(self.keys(region, edge, end).await?.test(near)?);
            }
            let Input { id, need, rows } = &mut region.inputs[input];
            for left_out in exclusions(links.len()) {
                let tests = reaches
                    .iter()
                    .enumerate()
                    .filter(|(link, _)| !left_out.contains(link))
                    .filter_map(|(_, test)| test.clone());
                let mut narrowed = need.clone();
                narrowed.conditions.extend(tests.map(|test| Condition { test, role: Role::Reach }));
                let is_unbounded = !links.is_empty() && left_out.len() == links.len() && need.conditions.is_empty();
                if !is_unbounded {
                    *rows = self.trace(*id, narrowed).await?;
                }
                // An input with conditions of its own may have left them unmet, so its edges are judged when it is joined.
                if rows.is_some() || is_unbounded {
                    let failed = left_out.iter().filter(|_| need.conditions.is_empty());
                    failed.for_each(|&link| region.edges[links[link].0].is_cut = true);
                    break;
                }
            }
            if rows.is_none() && !need.conditions.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn keys<'r>(&self, region: &'r mut Region, edge: usize, end: usize) -> Result<&'r Keys> {
        let (input, expr) = &region.edges[edge].ends[end];
        if let Some(rows) = region.inputs[*input].rows.as_ref().filter(|_| !region.keys.contains_key(&(edge, end))) {
            region.keys.insert((edge, end), self.runner.keys(rows, expr.clone()).await?);
        }
        Ok(&region.keys[&(edge, end)])
    }

    async fn join_inputs(&mut self, region: &mut Region) -> Result<Option<Rows>> {
        let (mut open, unread): (Vec<_>, Vec<_>) =
            (0..region.inputs.len()).partition(|&input| region.inputs[input].rows.is_some());
        open.sort_by_key(|&input| {
            (!region.inputs[input].need.is_asked(), region.inputs[input].rows.as_ref().map(Rows::len))
        });
        let (mut joined, mut all) = (Vec::new(), None::<Rows>);
        while !open.is_empty() {
            let mut sizes = Vec::new();
            for &input in &open {
                let links = region.known_links(input, |other| joined.contains(&other));
                let distinct = links
                    .iter()
                    .filter_map(|&(edge, end)| region.keys.get(&(edge, end)).or(region.keys.get(&(edge, 1 - end))));
                let rows = region.inputs[input].rows.as_ref().map_or(0, Rows::len);
                sizes.push((
                    links.is_empty(),
                    if joined.is_empty() { 0 } else { rows / distinct.map(Keys::len).max().unwrap_or(1).max(1) as u64 },
                ));
            }
            let input = open.remove(sizes.iter().position_min().unwrap_or(0));
            let links = region.known_links(input, |other| joined.contains(&other));
            joined.push(input);
            all = match (all, region.inputs[input].rows.clone()) {
                (Some(all), Some(next)) => Some(self.join_next(region, &all, &next, &links).await?),
                (all, next) => all.or(next),
            };
        }
        for input in unread {
            let phantom = Rows::phantom(self.tree.schema(region.inputs[input].id), &region.wanted, 0)?;
            for id in self.tree.below(region.inputs[input].id) {
                self.seen.remove(&id);
            }
            all = all
                .map(|all| {
                    paired(&all, &phantom, JoinType::Inner, Vec::new()).map(|plan| Rows {
                        plan,
                        unknown: &all.unknown | &phantom.unknown,
                        ..all
                    })
                })
                .transpose()?;
        }
        Ok(all)
    }

    async fn join_next(
        &mut self,
        region: &mut Region,
        all: &Rows,
        next: &Rows,
        links: &[(usize, usize)],
    ) -> Result<Rows> {
        let mut rows = all.clone();
        for left_out in exclusions(links.len()) {
            let on = links.iter().enumerate().filter(|(link, _)| !left_out.contains(link));
            let on = on.map(|(_, &(edge, _))| region.edges[edge].mark.tests[0].clone()).collect_vec();
            // A join that is written without an equality needs all its pairs.
            let is_cut = !left_out.is_empty()
                || region.edges.iter().any(|edge| edge.is_cut)
                || !(all.unknown.is_empty() && next.unknown.is_empty());
            let plan = match on.is_empty() && is_cut {
                true => paired(&self.some_of(all, next)?, &self.some_of(next, all)?, JoinType::Inner, on)?,
                false => paired(all, next, JoinType::Inner, on)?,
            };
            rows = self.runner.settle(&plan, &region.wanted, &all.unknown | &next.unknown).await?;
            if !rows.is_empty() {
                left_out.iter().for_each(|&link| region.edges[links[link].0].is_cut = true);
                break;
            }
        }
        Ok(rows)
    }

    /// So few of the likeliest rows that each can be paired with the others.
    fn some_of(&self, rows: &Rows, others: &Rows) -> Result<Rows> {
        let most = (MAX_PAIRS / others.len().max(1)).max(MAX_PAIRS.isqrt());
        if rows.len() <= most {
            return Ok(rows.clone());
        }
        let order = [has_only(self.best(rows))].into_iter().chain(data_columns(&rows.plan).map(Expr::from));
        let plan = builder(&rows.plan)
            .sort(order.map(|key| key.sort(false, false)).collect_vec())?
            .limit(0, Some(most as usize))?
            .build()?;
        Ok(Rows { plan, ..rows.clone() })
    }
}

/// Which of so many links to do without: none, then each one, then all. The later written is doubted first.
fn exclusions(links: usize) -> Vec<Vec<usize>> {
    let single = (0..links).rev().map(|link| vec![link]);
    [Vec::new()].into_iter().chain(single).chain([(0..links).collect()]).dedup().collect()
}

/// Each pair has the faults of both.
pub(super) fn paired(left: &Rows, right: &Rows, kind: JoinType, on: Vec<Expr>) -> Result<LogicalPlan> {
    let other = format!("{FAULTS} on the right");
    let renamed =
        builder(&right.plan).project(data_columns(&right.plan).map(Expr::from).chain([faults().alias(&other)]))?;
    let or_none = |faults| coalesce(vec![faults, lit(0_u64)]);
    with_faults(
        &tree::join(left.plan.clone(), renamed.build()?, kind, on)?,
        bitwise_or(or_none(faults()), or_none(ident(other))),
    )
}

/// The clause itself, or what all branches of its `OR` have.
fn common_conjuncts(clause: &Expr) -> Vec<&Expr> {
    let branches = split_binary(clause, Operator::Or).into_iter().map(split_conjunction);
    branches
        .reduce(|common, branch| common.into_iter().filter(|conjunct| branch.contains(conjunct)).collect())
        .unwrap_or_default()
}
