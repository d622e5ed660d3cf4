//! Follows the candidates for one expected row through a plan.
//!
//! What the row must meet goes down to the scans, so that only candidates are read. On the way up no filter drops
//! them: each row collects a bit for every clause that it fails. The row with the cheapest bits is the explanation.

mod aggregate;
mod join;
mod marks;
mod reasons;
mod region;
mod rows;
mod runner;
mod subquery;
mod unnest;
mod whole;

use std::collections::{BTreeMap, HashMap};

use datafusion::arrow::array::AsArray;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, ident, lit};
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use itertools::Itertools;

pub(super) use self::marks::{Kind, Mark};
pub(super) use self::reasons::{Fault, Traffic};
use self::rows::{Columns, among, called, faults, with_faults};
pub(super) use self::rows::{Counts, Faults, Rows, builder, count_with_only};
pub(super) use self::runner::{Keys, Runner};
use super::goal::call;
use super::tree::{Bindings, Edit, Edits, Tree, bound, bound_plan, columns_of, filtered, subqueries};
use crate::planner::replace_columns;

pub(super) const VOLATILE: &str = "its condition gives another answer each time";
/// What one operator may need to plan and run a query.
const STACK_BYTES: usize = 1 << 20;

/// The candidates of the filters and joins, from the top down, and the faults that explain them.
#[derive(Default)]
pub(super) struct Witnesses {
    pub rows: BTreeMap<usize, Rows>,
    pub faults: Faults,
}

/// What an operator's output must hold, and the columns that are read further up.
#[derive(Clone, Default)]
pub(super) struct Need {
    conditions: Vec<Condition>,
    columns: Columns,
}

#[derive(Clone)]
pub(super) struct Condition {
    pub test: Expr,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Asked,
    /// Asked of a column that this projection computes.
    Computed(usize),
    /// Asked of the length of a list.
    Count,
    /// Only rows with these keys can meet the candidates of another input.
    Reach,
}

pub(super) struct Tracer<'a> {
    tree: &'a Tree,
    runner: &'a Runner,
    bindings: Bindings,
    /// Whether a test is made only on rows that passed those before it.
    is_cautious: bool,
    /// By the number of their bits.
    marks: Vec<Option<Mark>>,
    /// The candidates that each operator gave.
    seen: HashMap<usize, Counts>,
    /// Those of the filters and joins, which have the keys of the rows.
    joined: BTreeMap<usize, Rows>,
}

impl Need {
    pub fn new(conditions: Vec<Condition>, read: impl IntoIterator<Item = Expr>) -> Self {
        Self { conditions, columns: Columns::new() }.reading(read.into_iter().collect_vec().iter())
    }

    fn reading<'a>(mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        self.columns.extend(exprs.into_iter().flat_map(columns_of));
        self
    }

    fn tests(&self) -> Vec<Expr> {
        self.conditions.iter().map(|condition| condition.test.clone()).collect()
    }

    fn is_narrowed(&self) -> bool {
        self.conditions.iter().any(|condition| condition.role == Role::Reach)
    }

    fn is_asked(&self) -> bool {
        self.conditions.iter().any(|condition| condition.role != Role::Reach)
    }

    /// Takes out the conditions that speak only of this schema's columns.
    fn take(&mut self, schema: &DFSchema) -> Self {
        let is_about = |condition: &mut Condition| is_about(&condition.test, schema);
        Self { conditions: self.conditions.extract_if(.., is_about).collect(), columns: self.columns.clone() }
    }

    /// The same need of an input, given what each column of `schema` is there.
    fn through(&self, schema: &DFSchema, exprs: &[Expr]) -> Result<Self> {
        let inner =
            |column: &Column| Some(exprs.get(schema.maybe_index_of_column(column)?)?.clone().unalias_nested().data);
        let mut conditions = Vec::new();
        for Condition { test, role } in &self.conditions {
            let tests = split_conjunction_owned(simplified_fields(replace_columns(test.clone(), inner)?)?);
            conditions.extend(tests.into_iter().map(|test| Condition { test, role: *role }));
        }
        Ok(Self::new(conditions, self.columns.iter().filter_map(inner)))
    }
}

fn is_about(expr: &Expr, schema: &DFSchema) -> bool {
    subqueries(expr).is_empty()
        && !expr.is_volatile()
        && expr.column_refs().iter().all(|column| schema.has_column(column))
}

fn exprs_of(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::from).collect()
}

impl<'a> Tracer<'a> {
    pub fn new(tree: &'a Tree, runner: &'a Runner, is_cautious: bool) -> Self {
        Self {
            tree,
            runner,
            bindings: Bindings::new(),
            is_cautious,
            marks: vec![None; Faults::BITS as usize],
            seen: HashMap::new(),
            joined: BTreeMap::new(),
        }
    }

    /// `None` only if no row has the keys that the need was narrowed to. Otherwise there is a row, if only as if.
    pub fn trace(&mut self, id: usize, need: Need) -> BoxFuture<'_, Result<Option<Rows>>> {
        let node = &self.tree.nodes[id];

        let mut work = Box::pin(async move {
            let rows = match &node.plan {
                _ if self.untraceable(id).is_some() => self.leaf(id, need).boxed().await?,
                LogicalPlan::Projection(projection) => self.project(id, &projection.expr, need).boxed().await?,
                LogicalPlan::SubqueryAlias(alias) => {
                    self.project(id, &exprs_of(alias.input.schema()), need).boxed().await?
                }
                LogicalPlan::Filter(_) => self.region(id, need).boxed().await?,
                LogicalPlan::Join(join) => self.join(id, join, need).boxed().await?,
                LogicalPlan::Aggregate(aggregate) if !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) => {
                    self.aggregate(id, &aggregate.group_expr, &aggregate.aggr_expr, need).boxed().await?
                }
                LogicalPlan::Distinct(Distinct::All(input)) => {
                    self.aggregate(id, &exprs_of(input.schema()), &[], need).boxed().await?
                }
                LogicalPlan::Unnest(unnest) => self.unnest(id, unnest, need).boxed().await?,
                LogicalPlan::Union(_) => self.union(id, need).boxed().await?,
                LogicalPlan::Aggregate(_)
                | LogicalPlan::Distinct(_)
                | LogicalPlan::Limit(_)
                | LogicalPlan::Window(_) => self.whole(id, need).boxed().await?,
                LogicalPlan::Sort(_) | LogicalPlan::Repartition(_) => self.trace(node.inputs[0], need).await?,
                _ => self.leaf(id, need).boxed().await?,
            };
            self.seen.insert(id, rows.as_ref().map(|rows| rows.counts.clone()).unwrap_or_default());
            self.joined.extend(rows.clone().filter(|_| !node.clauses.is_empty()).map(|rows| (id, rows)));
            Ok(rows)
        });
        // Each operator polls those below it, so a deep plan needs more stack than a thread has.
        future::poll_fn(move |waker| stacker::maybe_grow(STACK_BYTES, 4 * STACK_BYTES, || work.poll_unpin(waker)))
            .boxed()
    }

    pub fn into_witnesses(self, faults: Faults) -> Witnesses {
        Witnesses { rows: self.joined, faults }
    }

    /// Why the rows cannot be followed through an operator.
    fn untraceable(&self, id: usize) -> Option<&'static str> {
        let node = &self.tree.nodes[id];
        match &node.plan {
            LogicalPlan::RecursiveQuery(_) => Some("a recursive query cannot be traced"),
            LogicalPlan::Extension(_) => Some("an operator of an extension cannot be traced"),
            LogicalPlan::Join(_) if node.inputs.iter().any(|&input| self.tree.is_lateral(input)) => {
                Some("a lateral join cannot be traced")
            }
            LogicalPlan::Filter(_) if !node.clauses.iter().all(Expr::is_volatile) => None,
            _ if node.clauses.iter().any(Expr::is_volatile) => Some(VOLATILE),
            _ => None,
        }
    }

    /// The operator's own plan, as if these faults were mended.
    fn relaxed(&self, id: usize, faults: Faults) -> Result<LogicalPlan> {
        let edits: Edits =
            self.marks_of(faults).filter_map(|(_, mark)| Some((mark.node, Edit::Clause(mark.clause?, None)))).collect();
        bound_plan(self.tree.edited(id, &edits)?, &self.bindings)
    }

    /// Runs the operator as it is. If it has no candidate, goes on with the rows that meet the most conditions.
    async fn leaf(&mut self, id: usize, need: Need) -> Result<Option<Rows>> {
        let (plan, tests) = (self.relaxed(id, 0)?, need.tests());
        let read = async |tests: Vec<Expr>, unknown| {
            self.runner.settle(&with_faults(&filtered(&plan, tests)?, lit(0_u64))?, &need.columns, unknown).await
        };
        let rows = read(tests.clone(), Columns::new()).await?;
        if !rows.is_empty() || need.is_narrowed() {
            return Ok(Some(rows).filter(|rows| !rows.is_empty()));
        }
        let is_plain = |number: usize| need.conditions[number].role == Role::Asked;
        let mut met = vec![false; tests.len()];
        if tests.len() > 1 && self.untraceable(id).is_none() {
            let outcomes = tests.iter().enumerate().map(|(number, test)| test.clone().alias(number.to_string()));
            let outcomes = self.runner.collect(&builder(&plan).project(outcomes)?.distinct()?.build()?).await?;
            let rows = (0..outcomes.num_rows()).map(|row| {
                outcomes
                    .columns()
                    .iter()
                    .map(|met| met.is_valid(row) && met.as_boolean_opt().is_some_and(|met| met.value(row)))
                    .collect_vec()
            });
            let merit = |met: &Vec<bool>| {
                (
                    met.iter().positions(|&met| met).filter(|&at| is_plain(at)).count(),
                    met.iter().filter(|&&met| met).count(),
                    met.clone(),
                )
            };
            met = rows.max_by_key(merit).unwrap_or(met);
        }
        let (kept, failed): (Vec<_>, Vec<_>) = need.conditions.iter().zip(met).partition(|(_, is_met)| *is_met);
        let failed = failed.into_iter().map(|(condition, _)| condition).collect_vec();
        let unknown = failed.iter().flat_map(|condition| columns_of(&condition.test)).collect();
        let rows = match kept.is_empty() {
            true => Rows::phantom(plan.schema(), &need.columns, 0)?,
            false => read(kept.iter().map(|(condition, _)| condition.test.clone()).collect(), unknown).await?,
        };
        let (node, kind) = match failed.iter().map(|condition| condition.role).dedup().exactly_one() {
            _ if self.untraceable(id).is_some() => (id, Kind::Untraced),
            Ok(Role::Computed(projection)) if !kept.is_empty() => (projection, Kind::Value),
            Ok(Role::Count) => (id, Kind::Count),
            _ => (id, Kind::Data),
        };
        let mark = Mark::new(node, kind, failed.iter().map(|condition| condition.test.clone()).collect());
        self.blame(&rows, Mark { is_near_miss: !kept.is_empty(), ..mark }).map(Some)
    }

    async fn project(&mut self, id: usize, exprs: &[Expr], need: Need) -> Result<Option<Rows>> {
        let (schema, input) = (self.tree.schema(id), self.tree.nodes[id].inputs[0]);
        let exprs: Vec<_> =
            exprs.iter().map(|expr| bound(expr.clone().unalias_nested().data, &self.bindings)).try_collect()?;
        let source = |column: &Column| schema.maybe_index_of_column(column).map(|index| &exprs[index]);
        let mut outer = need.clone();
        for condition in outer.conditions.iter_mut().filter(|condition| condition.role == Role::Asked) {
            if !condition.test.column_refs().into_iter().filter_map(source).all(is_stored) {
                condition.role = Role::Computed(id);
            }
        }
        let mut inner = outer.through(schema, &exprs)?;
        let below = inner.take(self.tree.schema(input)).reading(&inner.tests());
        let Some(rows) = self.trace(input, below).await? else {
            return Ok(None);
        };
        let rows = self.meet(id, rows, inner).await?;
        let columns = among(schema, &need.columns);
        let sources = columns.iter().filter_map(|column| Some((column, source(column)?)));
        let known = sources
            .filter(|(_, expr)| rows.knows(&columns_of(expr)))
            .map(|(column, expr)| called(expr.clone(), column));
        let plan = builder(&rows.plan).project(known.chain([faults()]))?.build()?;
        Rows { plan, counts: rows.counts, unknown: Columns::new() }.padded(schema, &need.columns).map(Some)
    }

    /// Marks the rows that fail conditions which could not go further down.
    async fn meet(&mut self, id: usize, rows: Rows, need: Need) -> Result<Rows> {
        let asked = need.conditions.into_iter().filter(|condition| condition.role != Role::Reach);
        let mark = |Condition { test, role }| match role {
            Role::Count => Mark::new(id, Kind::Count, vec![test]),
            Role::Computed(projection) => Mark::new(projection, Kind::Value, vec![test]),
            _ => Mark::new(id, Kind::Value, vec![test]),
        };
        self.mark(rows, asked.map(mark).collect(), &need.columns).await
    }

    /// The row has to come from only one input, so those that lack it are at fault only if all do.
    async fn union(&mut self, id: usize, need: Need) -> Result<Option<Rows>> {
        let (schema, mut branches) = (self.tree.schema(id), Vec::new());
        let columns = among(schema, &need.columns);
        for &input in &self.tree.nodes[id].inputs {
            let own = self.tree.schema(input);
            let exprs = exprs_of(own);
            if let Some(rows) = self.trace(input, need.through(schema, &exprs)?).await? {
                let source = |column: &Column| schema.index_of_column(column).map(|index| exprs[index].clone());
                let unknown =
                    columns.iter().filter(|column| source(column).is_ok_and(|expr| !rows.knows(&columns_of(&expr))));
                let numbered = columns
                    .iter()
                    .enumerate()
                    .map(|(number, column)| Ok(source(column)?.alias(format!("united_{number}"))));
                let numbered = numbered.chain([Ok(faults())]).collect::<Result<Vec<_>>>()?;
                let (plan, unknown) = (builder(&rows.plan).project(numbered)?.build()?, unknown.cloned().collect());
                branches.push((input, Rows { plan, counts: rows.counts, unknown }));
            }
        }
        let gravity = |rows: &Rows| {
            [Kind::Data, Kind::Untraced, Kind::Value, Kind::Partner].map(|kind| self.has(self.best(rows), &[kind]))
        };
        let Some((least, first)) =
            branches.iter().map(|(_, rows)| (gravity(rows), rows.clone())).min_by_key(|(gravity, _)| *gravity)
        else {
            return Ok(None);
        };
        let (alike, mut lost): (Vec<_>, Vec<_>) = branches.into_iter().partition(|(_, rows)| gravity(rows) == least);
        let mut plan = builder(&first.plan);
        for (input, rows) in alike.into_iter().skip(1) {
            if self.has(self.best(&rows), &[Kind::Data]) {
                lost.push((input, rows))
            } else {
                plan = plan.union(rows.plan)?
            }
        }
        for (input, rows) in lost {
            self.absorb(self.best(&first), self.best(&rows));
            self.seen.extend(self.tree.below(input).map(|id| (id, Counts::new())));
        }
        let named =
            columns.iter().enumerate().map(|(number, column)| called(ident(format!("united_{number}")), column));
        let plan = plan.project(named.chain([faults()]))?.build()?;
        self.runner.settle(&plan, &need.columns, first.unknown).await.map(Some)
    }
}

/// A column, a field inside one, or a struct around some.
fn is_stored(expr: &Expr) -> bool {
    matches!(expr, Expr::Column(_))
        || call(expr, &["get_field"]).is_some_and(|arguments| is_stored(&arguments[0]))
        || call(expr, &["named_struct", "struct"]).is_some()
}

/// The two sides of a comparison, in the type in which they are compared.
fn comparable(sides: [&Expr; 2], schemas: [&DFSchema; 2]) -> Result<Option<[Expr; 2]>> {
    let [left, right] = [sides[0].get_type(schemas[0])?, sides[1].get_type(schemas[1])?];
    let cast =
        |common| Ok([sides[0].clone().cast_to(&common, schemas[0])?, sides[1].clone().cast_to(&common, schemas[1])?]);
    comparison_coercion(&left, &right).map(cast).transpose()
}

/// A field of a struct that is built on the spot is the value that was put there, which can go further down.
fn simplified_fields(test: Expr) -> Result<Expr> {
    let simplify = |part: Expr| {
        let inner = call(&part, &["get_field"]).and_then(|arguments| {
            let [built, name] = arguments else { return None };
            match (call(built, &["named_struct"]), call(built, &["struct"])) {
                (Some(pairs), _) => {
                    pairs.as_chunks().0.iter().find(|[own, _]| own == name).map(|[_, value]| value.clone())
                }
                (_, Some(values)) => {
                    values.get(name.as_literal()?.to_string().strip_prefix('c')?.parse::<usize>().ok()?).cloned()
                }
                _ => None,
            }
        });
        Ok(inner.map_or(Transformed::no(part), Transformed::yes))
    };
    test.transform_up(simplify).data()
}
