//! The faults that some questions have found, and the answer that they make.

use std::collections::HashMap;

use itertools::Itertools;

use super::since::Changes;
use super::trace::{Fault, Keys, Kind, Traffic, Witnesses};
use super::tree::Tree;
use super::{Answer, Operator, Verdict, text};

#[derive(Default)]
pub(super) struct Findings {
    pub faults: Vec<Fault>,
    pub traffic: Traffic,
    pub witnesses: Witnesses,
    pub checked: Option<bool>,
    /// The values of each variable in the candidates.
    pub variables: HashMap<String, Keys>,
}

impl Findings {
    pub fn cost(&self) -> u32 {
        self.faults.iter().map(|fault| fault.cost).sum()
    }

    /// The counts shown are those of the first question that found a fault.
    pub fn add(&mut self, more: Self) {
        if self.traffic.is_empty() || (self.faults.is_empty() && !more.faults.is_empty()) {
            (self.traffic, self.witnesses) = (more.traffic, more.witnesses);
        }
        self.variables.extend(more.variables);
        for fault in more.faults {
            let is_same = |known: &Fault| {
                (known.node, known.clause, known.kind) == (fault.node, fault.clause, fault.kind)
                    && (fault.clause.is_some() || known.reason == fault.reason)
            };
            if !self.faults.iter().any(is_same) {
                self.faults.push(fault);
            }
        }
    }

    /// What only a question about a count has found makes that count wrong, and blocks nothing.
    pub fn add_counts(&mut self, mut more: Self) {
        let is_blocked = !self.faults.is_empty();
        more.faults.retain(|fault| fault.kind == Kind::Count || !is_blocked);
        more.faults.iter_mut().for_each(|fault| fault.verdict = Verdict::WrongCount);
        self.add(more);
    }

    pub fn into_answer(self, tree: &Tree, changes: Option<&Changes>) -> Answer {
        let untraced = self
            .faults
            .iter()
            .filter(|fault| fault.kind == Kind::Untraced)
            .map(|fault| tree.below(fault.node))
            .collect_vec();
        let operators = tree.nodes.iter().enumerate().map(|(id, node)| {
            let own = self.faults.iter().filter(|fault| fault.node == id).collect_vec();
            let (verdict, reason) = match own.iter().map(|fault| fault.verdict).max() {
                Some(verdict) => (verdict, Some(own.iter().map(|fault| &fault.reason).join("; and "))),
                None if untraced.iter().any(|below| below.contains(&id)) => {
                    (Verdict::Unknown, Some("it lies below what cannot be traced".to_owned()))
                }
                None => (
                    Verdict::Passing,
                    (id == 0 && self.faults.is_empty()).then(|| "the row is in the result".to_owned()),
                ),
            };
            let clauses = own.iter().flat_map(|fault| match fault.clause {
                None if fault.kind == Kind::Clause => 0..node.clauses.len(),
                clause => clause.map_or(0..0, |number| number..number + 1),
            });
            Operator {
                id,
                parent_id: node.parent,
                operator: text::operator(node),
                verdict,
                reason,
                rows_in: self.traffic.get(&id).map(|[rows, _]| *rows),
                rows_out: self.traffic.get(&id).map(|[_, rows]| *rows),
                clauses: clauses.sorted().dedup().map(|number| text::clause(node, number)).collect(),
                checked: self.checked.filter(|_| {
                    own.iter().any(|fault| matches!(fault.kind, Kind::Clause | Kind::Partner | Kind::Rank))
                }),
                causes: changes
                    .into_iter()
                    .flat_map(|changes| own.iter().flat_map(|fault| changes.behind(tree, fault)))
                    .unique()
                    .collect(),
            }
        });
        Answer { operators: operators.collect(), is_in_result: self.faults.is_empty() }
    }
}
