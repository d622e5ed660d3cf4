//! Tries the query with some of its clauses mended, for faults that leave no candidate row to follow.

use std::slice;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use itertools::Itertools;

use super::Verdict;
use super::check::{self, is_met};
use super::explain::Explainer;
use super::findings::Findings;
use super::goal::Goal;
use super::lineage::Origin;
use super::repairs::{Repair, left_out, mirrored, other_keys, outer_joins};
use super::trace::{Fault, Kind};
use super::tree::{Edit, Edits, Tree, subqueries};

/// So many ways to mend the query are tried at each step, the simplest first.
const MAX_REPAIRS: usize = 12;

/// What is still at fault once the repairs are made.
struct Mended {
    findings: Findings,
    repairs: Vec<Repair>,
}

impl Explainer<'_> {
    /// The simplest explanation, of the query as it is or with some clauses mended.
    pub async fn with_repairs(&self, goal: &Goal) -> Result<Findings> {
        let Mended { mut findings, repairs } = self.mend_values(goal, self.mend_joins(goal).await?).await?;
        for Repair { node, edit, clause, reason, .. } in &repairs {
            let clauses = &self.tree.nodes[*node].clauses;
            findings.faults.push(Fault {
                node: *node,
                clause: *clause,
                kind: if matches!(edit, Edit::Clause(_, Some(_))) { Kind::Partner } else { Kind::Clause },
                verdict: Verdict::Blocking,
                reason: reason.clone(),
                tests: clause.map_or(clauses.clone(), |number| vec![clauses[number].clone()]),
                cost: 0,
            });
            findings.traffic.entry(*node).and_modify(|[_, out]| *out = 0);
        }
        findings.checked = check::relaxed(self.runner, self.tree, goal, &findings, &self.edits(&repairs)).await?;
        Ok(findings)
    }

    async fn mend_joins(&self, goal: &Goal) -> Result<Mended> {
        // A wrong key can pair very many rows, so the query as it is gets traced only if another key does not settle it.
        let mut mended = self.best_of(goal, other_keys(self.tree)).await?;
        let is_doubtful = mended.iter().any(|mended| mended.repairs.iter().all(|repair| repair.is_doubtful));
        let traced = match &mended {
            None => Some(self.parts(goal).await?),
            Some(mended) if !is_doubtful && mended.findings.faults.is_empty() => None,
            Some(_) => self.runner.unless_excessive(self.parts(goal)).await?,
        };
        let findings = match (traced, mended.take()) {
            (None, Some(only)) if !is_met(self.runner, self.tree, slice::from_ref(goal)).await? => return Ok(only),
            (None, _) => self.parts(goal).await?,
            (Some(findings), other) => {
                mended = other;
                findings
            }
        };
        let is_plain =
            |fault: &Fault| fault.kind == Kind::Clause && fault.tests.iter().all(|test| subqueries(test).is_empty());
        mended.take_if(|_| is_doubtful && findings.faults.iter().all(is_plain));
        if findings.faults.iter().any(|fault| self.is_about_a_summary(fault)) {
            let outer = self.best_of(goal, outer_joins(self.tree)).await?;
            mended = mended.into_iter().chain(outer).min_by_key(|mended| mended.findings.cost());
        }
        // A subquery fails as a whole, so a suspect key inside it needs only to do no worse.
        let is_inside = |repair: &Repair| {
            let mut blamed = findings.faults.iter().flat_map(|fault| &self.tree.nodes[fault.node].subqueries);
            blamed.any(|&id| self.tree.below(id).contains(&repair.node))
        };
        mended.take_if(|own| own.findings.cost() >= findings.cost() + u32::from(own.repairs.iter().any(is_inside)));
        Ok(mended.unwrap_or(Mended { findings, repairs: Vec::new() }))
    }

    /// Where a value that many rows make is not the very one expected, a repair counts only if it gives that value.
    async fn mend_values(&self, goal: &Goal, best: Mended) -> Result<Mended> {
        let is_exact = |test: &Expr| matches!(test, Expr::BinaryExpr(comparison) if comparison.op == Operator::Eq);
        let is_summary = |fault: &Fault| {
            let node = &self.tree.nodes[fault.node];
            let sums_up = matches!(node.plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_));
            fault.kind == Kind::Count || (fault.kind == Kind::Value && (sums_up || !node.subqueries.is_empty()))
        };
        let mut faults = best.findings.faults.iter();
        let Some(wrong) = faults.find(|own| is_summary(own) && !own.tests.is_empty() && own.tests.iter().all(is_exact))
        else {
            return Ok(best);
        };
        let mirrors = if wrong.kind == Kind::Value { mirrored(self.tree) } else { Vec::new() };
        let mirrors = mirrors.into_iter().powerset().skip(1).take(MAX_REPAIRS);
        let omissions = left_out(self.tree, wrong.node).into_iter().take(MAX_REPAIRS).map(|repair| vec![repair]);
        for more in omissions.chain(mirrors).collect_vec() {
            let repairs = [best.repairs.clone(), more].concat();
            let tree = self.mended_tree(&repairs)?;
            // A clause may be what keeps the query from failing.
            if is_met(self.runner, &tree, slice::from_ref(goal)).await.unwrap_or(false) {
                return Ok(Mended { findings: Explainer { tree: &tree, ..*self }.parts(goal).await?, repairs });
            }
        }
        Ok(best)
    }

    async fn best_of(&self, goal: &Goal, repairs: Vec<Repair>) -> Result<Option<Mended>> {
        let are_apart = |some: &Vec<Repair>| some.iter().map(|repair| (repair.node, repair.clause)).all_unique();
        let mut options = repairs.into_iter().powerset().skip(1).take(MAX_REPAIRS).filter(are_apart).collect_vec();
        let mut best = None::<Mended>;
        // The fullest repair is the least likely to pair too many rows. A smaller one wins if it does as well.
        while let Some(repairs) = options.pop() {
            let settled = best.as_ref().filter(|best| best.findings.faults.is_empty());
            if settled.is_some_and(|best| !repairs.iter().all(|repair| best.repairs.contains(repair))) {
                continue;
            }
            let tree = self.mended_tree(&repairs)?;
            if settled.is_some() && !is_met(self.runner, &tree, slice::from_ref(goal)).await? {
                continue;
            }
            let explainer = Explainer { tree: &tree, ..*self };
            let findings = match best {
                None => Some(explainer.parts(goal).await?),
                Some(_) => self.runner.unless_excessive(explainer.parts(goal)).await?,
            };
            let Some(findings) = findings else { continue };
            let is_still_blamed = |repair: &Repair| {
                findings.faults.iter().any(|fault| (fault.node, fault.clause) == (repair.node, repair.clause))
            };
            let is_no_worse = best.as_ref().is_none_or(|best| findings.cost() <= best.findings.cost());
            if is_no_worse && !repairs.iter().any(is_still_blamed) {
                best = Some(Mended { findings, repairs });
            }
        }
        Ok(best)
    }

    fn is_about_a_summary(&self, fault: &Fault) -> bool {
        let mut origins = fault.tests.iter().flat_map(|test| self.tree.origins_below(fault.node, test));
        matches!(fault.kind, Kind::Value | Kind::Count)
            || (fault.kind == Kind::Clause && origins.any(|origin| matches!(origin, Origin::Summary)))
    }

    fn mended_tree(&self, repairs: &[Repair]) -> Result<Tree> {
        Tree::new(self.tree.edited(0, &self.edits(repairs))?)
    }

    /// A CTE stands in the plan once for each use.
    fn edits(&self, repairs: &[Repair]) -> Edits {
        let uses = repairs.iter().cartesian_product(self.tree.nodes.iter().enumerate());
        uses.filter(|(repair, (_, node))| node.plan == self.tree.nodes[repair.node].plan)
            .map(|(repair, (id, _))| (id, repair.edit.clone()))
            .collect()
    }
}
