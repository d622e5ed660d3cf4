//! Runs the query itself, to hold a conclusion to it.

use std::time::Duration;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::utils::{disjunction, split_conjunction};
use datafusion::logical_expr::{Distinct, Expr, Filter, LogicalPlan, lit};

use super::findings::Findings;
use super::goal::Goal;
use super::lineage::Origin;
use super::trace::{Fault, Kind, Runner, builder};
use super::tree::{Edit, Edits, Tree, filtered};
use crate::planner::AnyItem;

/// Without its key a join is a cross join, which may never end.
const PATIENCE: Duration = Duration::from_secs(20);

/// The rows of a plan that meet the tests, without their columns.
fn matches(plan: &LogicalPlan, tests: Vec<Expr>) -> Result<LogicalPlan> {
    builder(&filtered(plan, tests)?).project([lit(1)])?.build()
}

async fn count(runner: &Runner, rows: &LogicalPlan, most: u64) -> Result<u64> {
    let rows = builder(rows).limit(0, Some(most.min(1 << 48) as usize))?;
    let count = runner.collect(&rows.aggregate(Vec::<Expr>::new(), [count_all()])?.build()?).await?;
    Ok(count.column(0).as_primitive::<Int64Type>().value(0) as u64)
}

/// Whether a row with the expected keys appears once the blamed clauses are relaxed. `None` if that cannot be tried.
pub(super) async fn relaxed(
    runner: &Runner,
    tree: &Tree,
    goal: &Goal,
    Findings { faults, witnesses, .. }: &Findings,
    repairs: &Edits,
) -> Result<Option<bool>> {
    let can_relax = |fault: &Fault| matches!(fault.kind, Kind::Clause | Kind::Partner | Kind::Rank);
    if !faults.iter().any(can_relax)
        || faults.iter().any(|fault| matches!(fault.kind, Kind::Data | Kind::Untraced | Kind::EmptyList))
    {
        return Ok(None);
    }
    let mut edits = repairs.clone();
    for fault in faults.iter().filter(|fault| can_relax(fault)) {
        let is_repaired = repairs.iter().any(|(node, edit)| *node == fault.node && matches!(edit, Edit::Join(_)));
        edits.extend(match fault.clause {
            _ if is_repaired => None,
            Some(number) => Some((fault.node, Edit::Clause(number, None))),
            None if matches!(tree.nodes[fault.node].plan, LogicalPlan::Distinct(_)) => return Ok(None),
            None => Some((fault.node, Edit::Skip)),
        });
        // Other rows come in with it, so its rank says nothing.
        let limits = tree.above(fault.node).filter(|&id| matches!(tree.nodes[id].plan, LogicalPlan::Limit(_)));
        edits.extend(limits.map(|id| (id, Edit::Skip)));
    }
    // Likewise for sums, and for values that were found wrong.
    let is_key = |test: &&Expr| {
        let is_summary = test
            .column_refs()
            .into_iter()
            .flat_map(|column| tree.origins(0, column))
            .any(|origin| matches!(origin, Origin::Summary));
        !is_summary || AnyItem::list_of(test).is_some()
    };
    let keys: Vec<_> = goal.conditions.iter().chain(&goal.elements).filter(is_key).cloned().collect();
    if faults.iter().any(|fault| {
        fault.kind == Kind::Value
            && !matches!(tree.nodes[fault.node].plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_))
    }) {
        return Ok(None);
    }
    let is_cut = faults.iter().any(|fault| fault.kind == Kind::Partner);
    let appears = async |edits: &Edits| {
        let plan = matches(&tree.edited(0, edits)?, keys.clone())?;
        let collects_less = is_cut && !goal.elements.is_empty();
        let plan = if collects_less { runner.optimized(&plan)?.transform_down(only_elements)?.data } else { plan };
        count(runner, &plan, 1).await.map(|rows| rows > 0)
    };
    // With the keys of one candidate, the scans skip nearly all rows.
    let shortcut = async {
        let Some((&id, rows)) = witnesses.rows.iter().find(|&(&id, _)| only_gains_from(tree, id, &edits)) else {
            return Ok(false);
        };
        let tests = runner.like_first(rows, witnesses.faults).await?;
        Ok(!tests.is_empty() && appears(&[edits.clone(), vec![(id, Edit::Narrow(tests))]].concat()).await?)
    };
    let check = async { if logged(shortcut.await) == Some(true) { Some(true) } else { logged(appears(&edits).await) } };
    Ok(tokio::time::timeout(if is_cut { PATIENCE } else { Duration::MAX }, check).await.ok().flatten())
}

/// A relaxed query may fail where the real one does not, such as by dividing by zero.
fn logged(outcome: Result<bool>) -> Option<bool> {
    outcome.inspect_err(|error| log::debug!("the relaxed query failed: {error}")).ok()
}

/// Whether keys that are in the result with some of an operator's rows are sure to be there with all.
fn only_gains_from(tree: &Tree, id: usize, edits: &Edits) -> bool {
    tree.above(id).all(|id| {
        let node = &tree.nodes[id];
        let mut origins = node.clauses.iter().flat_map(|clause| tree.origins_below(id, clause));
        let is_mended = edits.iter().any(|(own, edit)| *own == id && matches!(edit, Edit::Join(_)));
        origins.all(|origin| !matches!(origin, Origin::Summary))
            && match &node.plan {
                LogicalPlan::Join(join) => join.join_type == JoinType::Inner && !is_mended,
                LogicalPlan::Limit(_) => edits.contains(&(id, Edit::Skip)),
                plan => !matches!(plan, LogicalPlan::Distinct(Distinct::On(_)) | LogicalPlan::Window(_)),
            }
    })
}

/// Where a filter only asks whether an `array_agg` has some elements, it need not collect the others.
fn only_elements(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = &plan else { return Ok(Transformed::no(plan)) };
    let source = match &**input {
        LogicalPlan::Projection(pruning) if pruning.expr.iter().all(|expr| expr.try_as_col().is_some()) => {
            &pruning.input
        }
        _ => input,
    };
    if let LogicalPlan::Aggregate(groups) = &**source
        && let [value] = &groups.aggr_expr[..]
        && let Expr::AggregateFunction(call) = value.clone().unalias()
        && call.func.name() == "array_agg"
        && let Some(list) = groups.schema.columns().pop().map(Expr::from)
    {
        let of_item = |test| match AnyItem::list_of(test) == Some(&list) && test.column_refs().len() == 1 {
            true => AnyItem::for_item(test, &call.params.args[0]),
            false => Ok(None),
        };
        let tests: Option<Vec<_>> = split_conjunction(predicate).into_iter().map(of_item).collect::<Result<_>>()?;
        if let Some(wanted) = tests.and_then(disjunction) {
            let mut fewer = groups.clone();
            fewer.input = filtered(&groups.input, [wanted])?.into();
            let kept = builder(&LogicalPlan::Aggregate(fewer)).filter(predicate.clone())?;
            let kept = kept.project(input.schema().columns().into_iter().map(Expr::from))?.build()?;
            return Ok(Transformed::new(kept, true, TreeNodeRecursion::Jump));
        }
    }
    Ok(Transformed::no(plan))
}

/// Whether the result holds what is expected.
pub(super) async fn is_met(runner: &Runner, tree: &Tree, goals: &[Goal]) -> Result<bool> {
    for goal in goals {
        let most = goal.rows.iter().map(|own| own.number).max().unwrap_or(0).saturating_add(1);
        let rows = count(runner, &matches(&tree.nodes[0].plan, goal.tests())?, most).await?;
        if !goal.rows.iter().all(|own| own.holds(rows)) || (goal.rows.is_empty() && rows == 0) {
            return Ok(false);
        }
    }
    Ok(true)
}
