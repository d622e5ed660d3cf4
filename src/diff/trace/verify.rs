//! Judges a join by whether the values agree under it.

use std::collections::HashSet;

use itertools::Itertools;

use super::decide::Finding;
use super::frame::{Direction, Known};
use super::lookup::{Found, Inquiry, Join};
use super::propose::Reach;
use super::{SETTLED, Scene};
use crate::diff::agreement::{Link, Trial};
use crate::diff::lineage::{Lineage, Route, Support};
use crate::diff::rule::{Fit, Rule, Wear};
use crate::diff::study::Filter;
use crate::names;
use crate::planner::{Cell, ColumnRef};

/// A value that fills this share of a target may stand for the rows that a move did not reach.
const MIN_FILLER_SHARE: f64 = 0.15;
/// The evidence that is needed where only part of the rows are explained, or a code table is.
const STRONG_EVIDENCE: f64 = 12.0;
const MAX_KEY_COLUMNS: usize = 4;
/// A glance at so many rows picks the few further columns of a key that are tried on all.
const GLANCED_LINKS: usize = 24;
const MAX_KEY_PARTS: usize = 8;
const SHORTLIST: usize = 3;

pub(super) fn judge(scene: &Scene, reach: Reach, inquiry: &Inquiry, join: &Join, found: &Found) -> Vec<Finding> {
    let pairs = inquiry.pairs.iter().filter(|(subject, far)| subject.column != join.near.column && *far != join.far);
    let key_parts = key_parts(inquiry, join, found);
    let findings = pairs.clone().filter_map(|(subject, far)| {
        let check =
            |subject: &Known| Check { scene, reach, inquiry, found, key_parts: &key_parts, subject, far }.run(join);
        let plain = check(subject);
        let is_whole = plain.as_ref().is_some_and(|finding| finding.lineage.strength() >= SETTLED);
        let is_target = inquiry.frame.direction == Direction::ToSource;
        let Some((filler, blanked)) = (is_target && !is_whole).then(|| without_filler(subject, found)).flatten() else {
            return plain;
        };
        let partial = check(&blanked);
        let is_exact =
            |finding: &Finding| finding.lineage.fit().is_some_and(|fit| fit.agreement.strength_where_filled >= SETTLED);
        let with_filler =
            |finding: Finding| Finding { lineage: Lineage { filler: Some(filler), ..finding.lineage }, ..finding };
        partial.filter(is_exact).map(with_filler).or(plain)
    });
    let findings = findings.collect_vec();
    scene.study.journal.filter(Filter::RowsOverJoin, pairs.count(), findings.len());
    findings
}

fn glance(links: &[Link]) -> Vec<Link> {
    links.iter().step_by(links.len().div_ceil(GLANCED_LINKS).max(1)).cloned().collect()
}

/// The joins that could complete this one: those that leave the most rows a partner, and few to choose from.
fn key_parts<'a>(inquiry: &'a Inquiry, join: &Join, found: &Found) -> Vec<&'a Join> {
    if !join.may_lead_key(MAX_KEY_COLUMNS) {
        return Vec::new();
    }
    let glanced = glance(&found.links);
    // A key is tried from its most varied column, lest a needless one lead it.
    let narrowed = inquiry
        .key_parts()
        .filter(|next| next.may_be_partial() && next.far.distinct <= 1.1 * join.far.distinct)
        .filter_map(|next| {
            let kept = found.narrow(&glanced, next);
            let share = kept.len() as f64 / glanced.len() as f64;
            (share >= 0.4 && fan_out(&kept) < fan_out(&glanced)).then(|| (share + 0.5 / fan_out(&kept), next))
        });
    narrowed.sorted_by(|a, b| b.0.total_cmp(&a.0)).take(MAX_KEY_PARTS).map(|(_, next)| next).collect()
}

fn fan_out(links: &[Link]) -> f64 {
    links.iter().map(|link| link.sources.len()).sum::<usize>() as f64 / links.len().max(1) as f64
}

/// The subject's commonest value, such as `unknown` or 0, and the subject with null in its place.
fn without_filler(subject: &Known, found: &Found) -> Option<(Cell, Known)> {
    let cells = found.links.iter().map(|link| &subject.cells[link.target]).filter(|cell| !cell.is_null());
    let counts = cells.sorted_by_key(|cell| cell.hash).dedup_by_with_count(|a, b| a.hash == b.hash).collect_vec();
    let [(rows, filler), (next_rows, _), _] = counts.iter().k_largest_by_key(3, |(rows, _)| rows).collect_array()?;
    let blank = |cell: &Cell| if cell.hash == filler.hash { Cell::default() } else { cell.clone() };
    (*rows as f64 >= MIN_FILLER_SHARE * found.links.len() as f64 && 2 * rows >= 3 * next_rows).then(|| {
        (
            Cell::clone(filler),
            Known { column: subject.column.clone(), cells: subject.cells.iter().map(blank).collect() },
        )
    })
}

/// One subject of a frame against one far column.
struct Check<'a> {
    scene: &'a Scene<'a>,
    reach: Reach,
    inquiry: &'a Inquiry,
    found: &'a Found<'a>,
    key_parts: &'a [&'a Join],
    subject: &'a Known,
    far: &'a ColumnRef,
}

/// A join on one or more columns, and how it fared.
struct Attempt<'a> {
    joins: Vec<&'a Join>,
    links: Vec<Link>,
    fit: Fit,
}

impl Attempt<'_> {
    fn fan_out(&self) -> f64 {
        fan_out(&self.links)
    }
}

impl<'a> Check<'a> {
    fn run(&self, join: &'a Join) -> Option<Finding> {
        let mut attempt = self.attempt(vec![join], self.found.links.clone());
        while let Some(longer) = self.complete_key(&attempt) {
            attempt = longer;
        }
        // A column that narrowed the rows down early on may be needless beside the later ones.
        for index in (1..attempt.joins.len().saturating_sub(1)).rev() {
            let joins = [&attempt.joins[..index], &attempt.joins[index + 1..]].concat();
            let links = joins[1..].iter().fold(self.found.links.clone(), |links, join| self.found.narrow(&links, join));
            attempt = Some(self.attempt(joins, links))
                .filter(|shorter| shorter.fan_out() <= attempt.fan_out())
                .unwrap_or(attempt);
        }
        let [source, target] = self.ends();
        let oriented = |join: &Join| match self.inquiry.frame.direction {
            Direction::ToSource => [join.far.clone(), join.near.column.clone()],
            Direction::ToTarget => [join.near.column.clone(), join.far.clone()],
        };
        let via = &self.inquiry.frame.via;
        let steps = attempt.joins.iter().copied().sorted_by_key(|join| join.far.position).chain(via);
        let route = match self.reach {
            Reach::Pattern => Route::Pattern,
            _ if via.is_some() => Route::Through,
            _ => Route::Direct,
        };
        let support = Support::Rows(attempt.fit.clone());
        let lineage = Lineage { join: steps.map(oriented).collect(), route, ..Lineage::new(source, target, support) };
        if self.repeats_key(&attempt) {
            return None;
        }
        self.scene.study.journal.candidate(&lineage);
        let filled = self.found.asked.iter().filter(|&&row| !self.subject.cells[row].is_null()).count();
        // Rows without a key were not asked about, but the join does not explain them either.
        let keyed = self
            .subject
            .cells
            .iter()
            .zip(join.near.cells.iter())
            .filter(|(value, key)| !value.is_null() && !key.is_null());
        let keyed = keyed.count() as f64 / self.subject.filled().max(1) as f64;
        let coverage = keyed * attempt.fit.agreement.agreed as f64 / filled.max(1) as f64;
        self.holds(&attempt.fit).then(|| Finding { lineage, coverage, fan_out: attempt.fan_out() })
    }

    fn ends(&self) -> [&'a ColumnRef; 2] {
        match self.inquiry.frame.direction {
            Direction::ToSource => [self.far, &self.subject.column],
            Direction::ToTarget => [&self.subject.column, self.far],
        }
    }

    fn holds(&self, fit: &Fit) -> bool {
        let ([source, target], agreement, options) = (self.ends(), fit.agreement, &self.scene.study.options);
        if self.scene.study.hints.states(source, target) {
            return agreement.strength > 0.0;
        }
        let is_telling = target.is_distinctive() || names::likeness(&source.name, &target.name) >= names::RESPELLED;
        let (strength, evidence) = match (self.scene.gone.contains(source), is_telling) {
            _ if matches!(fit.rule, Rule::Codes(_)) => (SETTLED, STRONG_EVIDENCE),
            // Of the joins of a table with itself, one may fit a few rows by luck.
            _ if self.scene.is_one_table(source, target) => (options.copy_threshold, STRONG_EVIDENCE),
            (true, true) => (options.move_threshold, 1.0),
            (true, false) => (options.move_threshold, 6.0),
            (false, true) => (options.copy_threshold, 3.0),
            (false, false) => (options.copy_threshold, STRONG_EVIDENCE),
        };
        // An imperfect match on few rows is what trying many joins turns up by luck.
        let evidence = if agreement.agreed < agreement.rows { f64::max(evidence, 5.0) } else { evidence };
        (agreement.strength >= strength && agreement.evidence >= evidence)
            || (agreement.strength_where_filled >= strength.max(SETTLED) && agreement.evidence >= STRONG_EVIDENCE)
    }

    fn attempt(&self, joins: Vec<&'a Join>, links: Vec<Link>) -> Attempt<'a> {
        let reversed;
        let (near, far) = (&*self.subject.cells, &**self.found.sample.cells(self.far));
        let trial = match self.inquiry.frame.direction {
            Direction::ToSource => Trial { source: far, target: near, links: &links },
            Direction::ToTarget => {
                reversed =
                    links.iter().map(|link| Link { target: link.sources[0], sources: vec![link.target] }).collect_vec();
                Trial { source: near, target: far, links: &reversed }
            }
        };
        let [source, target] = self.ends();
        let mut fit = if self.scene.gone.contains(source) {
            Fit::best(trial).with_near_misses(trial, Wear::Any)
        } else {
            Fit::of_copy(trial)
        };
        if self.reach == Reach::Recoded && fit.agreement.strength < SETTLED {
            fit =
                Fit::of_codes(trial, source, target).filter(|coded| coded.agreement.strength >= SETTLED).unwrap_or(fit);
        }
        Attempt { joins, links, fit }
    }

    /// Adds a column to the join if that leaves fewer rows to choose from, and the values still agree.
    fn complete_key(&self, attempt: &Attempt<'a>) -> Option<Attempt<'a>> {
        let (fan_out, agreement) = (attempt.fan_out(), attempt.fit.agreement);
        let is_promising = agreement.share() >= 0.5 || self.far.is_number() && self.scene.gone.contains(self.far);
        if fan_out <= 1.0 || !is_promising || self.key_parts.is_empty() || attempt.joins.len() == MAX_KEY_COLUMNS {
            return None;
        }
        // Another column that moved along with the subject would narrow the rows down too.
        let has_moved = |column: &ColumnRef, ends: &HashSet<ColumnRef>| {
            ends.contains(column) && !self.scene.in_unpaired_table.contains(column)
        };
        let is_usable = |next: &&Join| {
            next.near.column != self.subject.column
                && next.far != *self.far
                && !has_moved(&next.far, &self.scene.gone)
                && !has_moved(&next.near.column, &self.scene.appeared)
                && attempt.joins.iter().all(|used| used.near.column != next.near.column && used.far != next.far)
        };
        let narrow = |links: &[Link], next: &'a Join| {
            let kept = self.found.narrow(links, next);
            let share = kept.len() as f64 / links.len() as f64;
            (!kept.is_empty()).then(|| (share, self.attempt([&attempt.joins[..], &[next]].concat(), kept)))
        };
        let rank = |(share, longer): &(f64, Attempt)| longer.fit.agreement.strength + share + 0.5 / longer.fan_out();
        let best_first = |a: &(f64, Attempt), b: &(f64, Attempt)| rank(b).total_cmp(&rank(a));

        let glanced = glance(&attempt.links);
        let glances = self.key_parts.iter().copied().filter(is_usable).filter_map(|next| narrow(&glanced, next));
        let shortlist = glances.sorted_by(best_first).take(SHORTLIST);
        let longer = shortlist.filter_map(|(_, glance)| narrow(&attempt.links, glance.joins.last()?));
        let holds = |(share, longer): &(f64, Attempt)| {
            // A parent's own key is whole. What its children merely have in common with it adds nothing.
            let most = if attempt.joins[0].near.column.is_unique() { fan_out.min(1.05) } else { fan_out };
            *share >= 0.5 && longer.fan_out() < most && longer.fit.agreement.strength >= agreement.strength - 0.05
        };
        longer.filter(holds).min_by(best_first).map(|(_, longer)| longer)
    }

    /// Two counters agree under any join of two more counters, which says nothing.
    fn repeats_key(&self, attempt: &Attempt) -> bool {
        let is_key = |link: &&Link, key: &[Cell]| key[link.target].hash == self.subject.cells[link.target].hash;
        let mut keys = attempt.joins.iter().copied().chain(&self.inquiry.frame.via);
        keys.any(|join| {
            10 * attempt.links.iter().filter(|link| is_key(link, &join.near.cells)).count() > 8 * attempt.links.len()
        })
    }
}
