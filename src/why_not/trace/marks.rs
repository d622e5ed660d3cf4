//! Turns filters into marks: a row that fails a test stays, with a bit for that test.

use datafusion::common::{Column, JoinType, NullEquality, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, bitwise_or, ident, lit, when};
use itertools::Itertools;

use super::Tracer;
use super::rows::{Columns, Counts, Faults, Rows, builder, data_columns, faults, with_faults};
use super::runner::Keys;
use crate::why_not::tree::{columns_of, filtered, has, subqueries};

/// So many tests take a bit at a time. One that no row fails gives it back.
const TESTS_AT_ONCE: usize = 16;

/// The ways to lose a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::why_not) enum Kind {
    Clause,
    /// Another row came first, at a limit or a `DISTINCT ON`.
    Rank,
    EmptyList,
    /// The row is there, with another value than expected.
    Value,
    Count,
    /// A join has no partner for it.
    Partner,
    Data,
    Untraced,
}

/// Something that drops candidate rows.
#[derive(Clone)]
pub(in crate::why_not) struct Mark {
    pub node: usize,
    /// The number of the operator's clause, if it is one.
    pub clause: Option<usize>,
    pub kind: Kind,
    /// What the rows fail.
    pub tests: Vec<Expr>,
    /// The rows just after they were marked.
    pub rows: Option<Rows>,
    /// For a scan, whether a row meets the other conditions.
    pub is_near_miss: bool,
    /// The other inputs of a union that lack the row too.
    pub others: Vec<Mark>,
}

impl Kind {
    /// The cheapest explanation wins. A join is doubted last, as without it nearly any row can be had.
    fn cost(self) -> u32 {
        match self {
            Self::Clause => 10,
            Self::Rank | Self::EmptyList => 15,
            Self::Value | Self::Count => 35,
            Self::Partner => 40,
            Self::Data | Self::Untraced => 100,
        }
    }
}

impl Mark {
    pub fn new(node: usize, kind: Kind, tests: Vec<Expr>) -> Self {
        Self { node, clause: None, kind, tests, rows: None, is_near_miss: false, others: Vec::new() }
    }

    pub fn of_clause(node: usize, number: usize, test: Expr) -> Self {
        Self { clause: Some(number), ..Self::new(node, Kind::Clause, vec![test]) }
    }
}

impl Tracer<'_> {
    pub(super) fn bit(&mut self, mark: Mark) -> Result<Faults> {
        let Some(free) = self.marks.iter().position(Option::is_none) else {
            return plan_err!("the candidate rows fail more than {} clauses", Faults::BITS);
        };
        self.marks[free] = Some(mark);
        Ok(1 << free)
    }

    pub fn marks_of(&self, faults: Faults) -> impl Iterator<Item = (Faults, &Mark)> {
        let bits = self.marks.iter().enumerate().filter(move |(number, _)| faults >> number & 1 == 1);
        bits.filter_map(|(number, mark)| Some((1 << number, mark.as_ref()?)))
    }

    pub fn cost(&self, faults: Faults) -> u32 {
        self.marks_of(faults).map(|(_, mark)| mark.kind.cost()).sum()
    }

    pub(super) fn has(&self, faults: Faults, kinds: &[Kind]) -> bool {
        self.marks_of(faults).any(|(_, mark)| kinds.contains(&mark.kind))
    }

    /// Whether the query could simply run with these faults mended.
    pub fn can_relax(&self, faults: Faults) -> bool {
        self.marks_of(faults).all(|(_, mark)| mark.kind == Kind::Clause)
    }

    /// The likeliest explanation first. Of two that cost the same, it is the one that fewer candidates need.
    pub fn ranked(&self, counts: &Counts) -> Vec<Faults> {
        counts
            .iter()
            .sorted_by_key(|&(&faults, &count)| (self.cost(faults), count))
            .map(|(&faults, _)| faults)
            .collect()
    }

    pub fn best(&self, rows: &Rows) -> Faults {
        self.ranked(&rows.counts).first().copied().unwrap_or(0)
    }

    /// Those of an expression in the chosen candidates, if they are known.
    pub async fn values(&self, rows: &Rows, chosen: Faults, expr: &Expr) -> Result<Option<Keys>> {
        if rows.knows(&columns_of(expr)) {
            self.runner.keys(&rows.with_only(chosen)?, expr.clone()).await.map(Some)
        } else {
            Ok(None)
        }
    }

    /// Lets one bit stand for the marks of others, as a union may have more inputs than there are bits.
    pub(super) fn absorb(&mut self, keeper: Faults, others: Faults) {
        let slots = self.marks.iter_mut().enumerate().filter(|(number, _)| others >> number & 1 == 1);
        let others = slots.filter_map(|(_, slot)| slot.take_if(|mark| mark.kind == Kind::Data)).collect_vec();
        let slots = self.marks.iter_mut().enumerate().filter(|(number, _)| keeper >> number & 1 == 1);
        if let Some(mark) = slots.flat_map(|(_, slot)| slot).find(|mark| mark.kind == Kind::Data) {
            mark.others.extend(
                others.into_iter().flat_map(|mut other| [std::mem::take(&mut other.others), vec![other]].concat()),
            );
        }
    }

    /// Marks all rows.
    pub(super) fn blame(&mut self, rows: &Rows, mark: Mark) -> Result<Rows> {
        let bit = self.bit(mark)?;
        let rows = rows.with_more(bit)?;
        self.attach(bit, &rows);
        Ok(rows)
    }

    fn attach(&mut self, bit: Faults, rows: &Rows) {
        let slot = &mut self.marks[bit.trailing_zeros() as usize];
        slot.take_if(|_| rows.counts.keys().all(|faults| faults & bit == 0));
        slot.iter_mut().for_each(|mark| mark.rows = Some(rows.clone()));
    }

    /// Each mark has one test. Those on unknown columns pass.
    pub(super) async fn mark(&mut self, mut rows: Rows, mut marks: Vec<Mark>, wanted: &Columns) -> Result<Rows> {
        marks.retain(|mark| rows.knows(&columns_of(&mark.tests[0])));
        let wanted: Columns = marks.iter().flat_map(|mark| columns_of(&mark.tests[0])).chain(wanted.clone()).collect();
        let (plain, nested): (Vec<_>, Vec<_>) =
            marks.into_iter().partition(|mark| subqueries(&mark.tests[0]).is_empty());
        for marks in plain.chunks(if self.is_cautious { 1 } else { TESTS_AT_ONCE }) {
            let (mut bits, mut sum) = (Vec::new(), faults());
            for mark in marks {
                let (bit, passes) = (*bits.push_mut(self.bit(mark.clone())?), mark.tests[0].clone());
                // An earlier clause may be what keeps this one from failing with an error.
                let mut cases = match self.is_cautious {
                    true => when(faults().not_eq(lit(0_u64)), lit(0_u64)).when(passes, lit(0_u64)),
                    false => when(passes, lit(0_u64)),
                };
                sum = bitwise_or(sum, cases.otherwise(lit(bit))?);
            }
            rows = self.runner.settle(&with_faults(&rows.plan, sum)?, &wanted, rows.unknown).await?;
            bits.into_iter().for_each(|bit| self.attach(bit, &rows));
        }
        for mark in nested {
            // A subquery that reads a blamed operator again, as of a CTE, is as wrong as that, and no measure for the row.
            let blamed =
                self.marks_of(self.best(&rows)).map(|(_, blamed)| &self.tree.nodes[blamed.node].plan).collect_vec();
            if subqueries(&mark.tests[0]).iter().any(|own| has(&own.subquery, |operator| blamed.contains(&operator))) {
                continue;
            }
            let test = self.narrowed(&rows, mark.tests[0].clone()).await?;
            rows = self.mark_by(rows, mark, columns_of(&test), |keys| filtered(keys, [test])).await?;
        }
        Ok(rows)
    }

    /// For a test that only a whole plan can make: `keep` gives those values of the `columns` that pass.
    pub(super) async fn mark_by(
        &mut self,
        rows: Rows,
        mark: Mark,
        columns: Vec<Column>,
        keep: impl FnOnce(&LogicalPlan) -> Result<LogicalPlan>,
    ) -> Result<Rows> {
        let (bit, passed) = (self.bit(mark)?, "lakediff passed");
        let names =
            (0..columns.len()).map(|number| Column::new_unqualified(format!("{passed} {number}"))).collect_vec();
        let keys =
            builder(&rows.plan).project(columns.iter().cloned().map(Expr::from).chain([lit(true).alias(passed)]))?;
        let keys = with_faults(&keys.distinct()?.build()?, lit(0_u64))?;
        let kept = keep(&self.runner.settle(&keys, &columns.iter().cloned().collect(), Columns::new()).await?.plan)?;
        let renamed = columns.iter().zip(&names).map(|(column, name)| Expr::from(column.clone()).alias(&name.name));
        let kept = builder(&kept).project(renamed.chain([lit(true).alias(passed)]))?.build()?;
        let on = columns.is_empty().then(|| lit(true));
        let joined = builder(&rows.plan).join_detailed(
            kept,
            JoinType::Left,
            (columns, names),
            on,
            NullEquality::NullEqualsNull,
        )?;
        let marked =
            with_faults(&joined.build()?, when(ident(passed), faults()).otherwise(bitwise_or(faults(), lit(bit)))?)?;
        let rows = self.runner.settle(&marked, &data_columns(&rows.plan).collect(), rows.unknown.clone()).await?;
        self.attach(bit, &rows);
        Ok(rows)
    }
}
