//! Asks one question for each part of a goal, and puts the answers together.

use std::collections::HashMap;

use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::Verdict;
use super::check::is_met;
use super::findings::Findings;
use super::goal::{Count, Goal};
use super::trace::{Condition, Fault, Faults, Kind, Need, Role, Runner, Tracer, VOLATILE, count_with_only};
use super::tree::Tree;
use crate::error::{InputError, error_message, is_out_of_memory};
use crate::phrases::counted;

pub(super) struct Explainer<'a> {
    pub tree: &'a Tree,
    pub runner: &'a Runner,
    pub is_cautious: bool,
}

/// What cannot be traced is a finding and no error, unless the query itself fails.
pub(super) async fn explain(ctx: &SessionContext, tree: &Tree, goals: &[Goal]) -> Result<Findings> {
    let (mut runner, mut is_cautious, mut spills) = (Runner::new(ctx), false, false);
    loop {
        let error = match (Explainer { tree, runner: &runner, is_cautious }).explain(goals).await {
            Err(error) if InputError::of(&error).is_none() => error,
            outcome => return outcome,
        };
        runner = Runner::new(ctx);
        match (is_out_of_memory(&error), spills, is_cautious) {
            (true, true, _) => return Err(error),
            (true, ..) => spills = true,
            (false, _, false) => is_cautious = true,
            (false, ..) => {
                let mut findings = Findings::default();
                if !is_met(&runner, tree, goals).await? {
                    findings
                        .faults
                        .push(untraced(format!("the candidates could not be followed: {}", error_message(&error))));
                }
                return Ok(findings);
            }
        }
        if spills {
            runner.spill_joins();
        }
    }
}

fn untraced(reason: String) -> Fault {
    Fault { node: 0, clause: None, kind: Kind::Untraced, verdict: Verdict::Unknown, reason, tests: Vec::new(), cost: 0 }
}

impl Explainer<'_> {
    async fn explain(&self, goals: &[Goal]) -> Result<Findings> {
        let (mut all, mut bound_goals, mut checks) = (Findings::default(), Vec::new(), Vec::new());
        for goal in goals {
            let mut goal = goal.clone();
            for (name, value) in &goal.variables {
                goal.conditions
                    .extend(all.variables.get(name).map(|keys| keys.test(value.clone())).transpose()?.flatten());
            }
            let findings = self.with_repairs(&goal).await?;
            checks.extend((!findings.faults.is_empty()).then_some(findings.checked));
            all.add(findings);
            bound_goals.push(goal);
        }
        // One row that failed its check says more than another that had none.
        all.checked = if checks.contains(&Some(false)) { Some(false) } else { checks.into_iter().min().flatten() };
        // The candidates do not show how often a row is on the other side of `EXCEPT ALL`.
        let counts_copies = self.tree.nodes.iter().any(|node| matches!(&node.plan, LogicalPlan::Join(join) if matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)));
        if all.faults.is_empty() || counts_copies {
            match is_met(self.runner, self.tree, &bound_goals).await? {
                true => (all.faults, all.checked) = (Vec::new(), None),
                false if all.faults.is_empty() => all.faults.push(self.last_resort()),
                false => {}
            }
        }
        Ok(all)
    }

    fn last_resort(&self) -> Fault {
        match self.tree.nodes.iter().position(|node| node.clauses.iter().any(Expr::is_volatile)) {
            Some(node) => Fault { node, ..untraced(VOLATILE.to_owned()) },
            None => untraced("no operator was seen to lose the row, yet the result is not as expected".to_owned()),
        }
    }

    /// Each element of a list is a row somewhere below, and is asked about on its own. Counts come last.
    pub async fn parts(&self, goal: &Goal) -> Result<Findings> {
        let asked = |tests: &[Expr]| {
            goal.conditions
                .iter()
                .chain(tests)
                .map(|test| Condition { test: test.clone(), role: Role::Asked })
                .collect_vec()
        };
        let mut all = Findings::default();
        if goal.rows.iter().any(|count| !count.holds(0)) || goal.rows.is_empty() {
            for element in goal.elements.iter().filter(|_| goal.elements.len() > 1) {
                all.add(self.ask(asked(std::slice::from_ref(element)), goal, None).await?);
            }
            if all.faults.is_empty() {
                all.add(self.ask(asked(&goal.elements), goal, None).await?);
            }
        }
        let is_blocked = !all.faults.is_empty();
        let known = if is_blocked { &[][..] } else { &goal.elements[..goal.elements.len().min(1)] };
        let length = |(list, count): &(Expr, Count)| {
            let count = if is_blocked { count.upper_bound()? } else { *count };
            Some(Condition { test: count.of_list(list.clone()), role: Role::Count })
        };
        let lengths = goal.lengths.iter().filter_map(length).collect_vec();
        if !lengths.is_empty() && !(is_blocked && goal.conditions.is_empty()) {
            all.add_counts(self.ask([asked(known), lengths.clone()].concat(), goal, None).await?);
        }
        for count in goal.rows.iter().filter(|_| all.faults.is_empty()).collect_vec() {
            all.add_counts(self.ask([asked(&goal.elements), lengths.clone()].concat(), goal, Some(*count)).await?);
        }
        Ok(all)
    }

    async fn ask(&self, conditions: Vec<Condition>, goal: &Goal, count: Option<Count>) -> Result<Findings> {
        let mut tracer = Tracer::new(self.tree, self.runner, self.is_cautious);
        let need = Need::new(conditions, goal.variables.iter().map(|(_, value)| value.clone()));
        let Some(rows) = tracer.trace(0, need).await? else {
            return Ok(Findings::default());
        };
        let fits = |mended: &Faults| count.is_none_or(|count| count.holds(count_with_only(&rows.counts, *mended)));
        let ranked = tracer.ranked(&rows.counts);
        let together = (1..=ranked.len().min(Faults::BITS as usize))
            .map(|count| ranked[..count].iter().fold(0, |all, faults| all | faults));
        let options = count.map(|_| 0).into_iter().chain(ranked.iter().copied()).chain(together);
        let chosen = options.filter(|&mended| count.is_none() || tracer.can_relax(mended)).find(fits);
        let (mut faults, traffic) = tracer.conclude(chosen.unwrap_or(0)).await?;
        if let Some(count) = count.filter(|_| chosen.is_none()) {
            let found = counted(count_with_only(&rows.counts, 0) as usize, "candidate row");
            let reason = format!("it gives {found}, but count(*) {} {} is expected", count.op, count.number);
            faults.push(Fault {
                node: tracer.first_with_count(0, 0),
                kind: Kind::Count,
                cost: 1000,
                ..untraced(reason)
            });
        }
        let mut variables = HashMap::new();
        for (name, value) in &goal.variables {
            variables.extend(tracer.values(&rows, chosen.unwrap_or(0), value).await?.map(|keys| (name.clone(), keys)));
        }
        Ok(Findings {
            faults,
            traffic,
            witnesses: tracer.into_witnesses(chosen.unwrap_or(0)),
            checked: None,
            variables,
        })
    }
}
