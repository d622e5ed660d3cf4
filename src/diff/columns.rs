//! Matches the columns of a table's two versions on the rows that they share.

use hashbrown::{HashMap, HashSet};
use itertools::{Itertools, iproduct};
use lakediff_udfs::sketch::Kind;

use super::compare::Rows;
use super::glance;
use super::lineage::{Lineage, Support, TIE};
use super::parts::{self, Parts};
use super::rule::{Fit, Rule, Wear};
use super::study::{Filter, Study};
use crate::names;
use crate::planner::{ColumnRef, Profile};

/// A column that agrees this well with its namesake is not compared with others.
const SETTLED: f64 = 0.95;
/// The least strength of a rename that takes a name from another column.
const TAKEOVER: f64 = 0.7;
/// By how much such a rename must beat leaving the names as they are.
const NAME_BONUS: f64 = 0.2;
/// By how much a copy in one table must beat the threshold, as neighbours often share values.
const NEIGHBOUR_MARGIN: f64 = 0.05;
/// About so many pairs of a table are measured on all rows, but never too few for each column.
const MEASURED_PAIRS: usize = 256;
const MIN_SHORTLIST: usize = 8;
const MAX_CODED_PAIRS: usize = 1024;

/// What became of the columns within one table.
#[derive(Default)]
pub(super) struct Matching {
    /// The columns that are still in the table, under any name.
    pub successors: Vec<Lineage>,
    /// Successors too, unless the values turn up in another table, as when text gives way to a key.
    pub provisional: Vec<Lineage>,
    /// New columns that repeat another of the table.
    pub copies: Vec<Lineage>,
    pub parts: Vec<Parts>,
}

pub(super) struct Matcher<'a> {
    pub study: &'a Study,
    pub old: &'a Profile,
    pub new: &'a Profile,
    pub rows: &'a Rows,
}

impl Matching {
    pub fn explained(&self) -> HashSet<&ColumnRef> {
        self.successors.iter().flat_map(Lineage::ends).chain(self.parts.iter().flat_map(Parts::columns)).collect()
    }
}

impl<'a> Matcher<'a> {
    pub fn run(&self) -> Matching {
        let hints = &self.study.hints;
        let (stated_copies, stated): (Vec<_>, Vec<_>) =
            hints.matches_between(self.old, self.new).partition(|(_, is_copy)| *is_copy);
        let measured = |([source, target], _): ([&ColumnRef; 2], bool)| self.measured(source, target);
        let (mut settled, unsettled): (Vec<_>, Vec<_>) =
            self.namesakes().into_iter().partition(|lineage| lineage.strength() >= SETTLED);
        settled.extend(stated.into_iter().filter(|([source, target], _)| source.name != target.name).map(measured));
        let [sources, targets] = self.without(&settled.iter().flat_map(Lineage::ends).collect());
        let renames = self.renames(&sources, &targets, &unsettled);

        let taken: HashSet<&ColumnRef> = renames.iter().flat_map(Lineage::ends).collect();
        let kept = unsettled.iter().filter(|kept| !kept.ends().iter().any(|end| taken.contains(end)));
        let mut matching = Matching {
            successors: settled.iter().chain(kept).chain(&renames).cloned().collect(),
            ..Matching::default()
        };
        self.add_parts(&mut matching);
        matching.copies = [stated_copies.into_iter().map(measured).collect(), self.copies(&matching)].concat();
        self.add_code_tables(&mut matching);
        matching
    }

    fn without(&self, used: &HashSet<&ColumnRef>) -> [Vec<&'a ColumnRef>; 2] {
        [self.old, self.new].map(|table| table.columns.iter().filter(|column| !used.contains(column)).collect())
    }

    fn measured(&self, source: &ColumnRef, target: &ColumnRef) -> Lineage {
        let fit = Fit::best(self.rows.trial(source, target));
        Lineage::new(source, target, if fit.agreement.rows > 0 { Support::Rows(fit) } else { Support::Name })
    }

    fn namesakes(&self) -> Vec<Lineage> {
        // A column called `a.b` and the field `b` of `a` can stand side by side.
        let mut by_name = self.new.columns.iter().rev().into_group_map_by(|column| column.name.as_str());
        let namesake = |source: &ColumnRef| {
            let targets = by_name.get_mut(source.name.as_str())?;
            let index =
                targets.iter().position(|target| target.path == source.path).or(targets.len().checked_sub(1))?;
            let target = targets.remove(index);
            self.study.hints.allows(source, target).then(|| self.measured(source, target))
        };
        self.old.columns.iter().filter_map(namesake).collect()
    }

    fn renames(&self, sources: &[&ColumnRef], targets: &[&ColumnRef], namesakes: &[Lineage]) -> Vec<Lineage> {
        let threshold = self.study.options.rename_threshold;
        let namesake: HashMap<&ColumnRef, &Lineage> =
            namesakes.iter().flat_map(|kept| kept.ends().map(|end| (end, kept))).collect();
        let is_rename = |rename: &Lineage| {
            let rivals = rename.ends().map(|column| namesake.get(column).map(|kept| kept.strength()));
            match rivals.into_iter().flatten().reduce(f64::max) {
                Some(rival) => {
                    rename.strength() >= TAKEOVER.max(threshold).max(rival + NAME_BONUS) && rename.evidence() >= 1.0
                }
                None if rename.evidence() >= 3.0 => rename.strength() >= threshold,
                // Few rows, or one value on all of them, say little unless the value or the name does.
                None => {
                    rename.strength() > 0.99
                        && (rename.target.is_distinctive() || rename.name_likeness() >= 0.4 || rename.evidence() >= 1.0)
                }
            }
        };
        let fit = |source: &ColumnRef, target: &ColumnRef| {
            let trial = self.rows.trial(source, target);
            let is_takeover = namesake.contains_key(source) || namesake.contains_key(target);
            Fit::best(trial).with_near_misses(trial, if is_takeover { Wear::Typos } else { Wear::Any })
        };
        let mut renames = assign(self.candidates(sources, targets, fit, is_rename), true);

        loop {
            let ends: HashSet<ColumnRef> = renames.iter().flat_map(Lineage::ends).cloned().collect();
            let is_ordinary = |rename: &Lineage| match (namesake.get(&rename.source), namesake.get(&rename.target)) {
                // Values that shift along, as from `price` to `previous_price`, are new data.
                (Some(_), Some(displaced)) => !ends.contains(&displaced.source),
                // The column is still there, if corrected, so the other is a copy of it.
                (Some(kept), None) => kept.strength() >= threshold && !ends.contains(&kept.target),
                (None, _) => false,
            };
            let before = renames.len();
            renames.retain(|rename| !is_ordinary(rename));
            if renames.len() == before {
                return renames;
            }
        }
    }

    /// A split or merge takes the place of the partial matches of its columns.
    fn add_parts(&self, matching: &mut Matching) {
        let hints = &self.study.hints;

        let is_firm = |lineage: &&Lineage| {
            (lineage.share() >= SETTLED && *lineage.rule() == Rule::Same)
                || hints.states(&lineage.source, &lineage.target)
        };
        let [old, new] = self.without(&matching.successors.iter().filter(is_firm).flat_map(Lineage::ends).collect());
        let has_same_names = matching.successors.iter().filter(|lineage| lineage.keeps_name()).count()
            == self.old.columns.len().max(self.new.columns.len());
        if has_same_names {
            return;
        }
        for parts in parts::find(&old, &new, self.rows, self.study.options.rename_threshold) {
            let is_involved = |column: &ColumnRef| parts.columns().contains(column);
            let is_rival = |lineage: &Lineage| lineage.ends().into_iter().any(is_involved);
            let margin = |rival: &Lineage| if *rival.rule() == Rule::Same { TIE } else { -TIE };
            let beats = |rival: &Lineage| parts.agreement.share() > rival.share() + margin(rival);
            let is_allowed = |part: &ColumnRef| {
                if parts.is_split { hints.allows(&parts.whole, part) } else { hints.allows(part, &parts.whole) }
            };
            if matching.successors.iter().filter(|lineage| is_rival(lineage)).all(beats)
                && !matching.parts.iter().flat_map(Parts::columns).any(is_involved)
                && parts.parts.iter().all(is_allowed)
            {
                matching.successors.retain(|lineage| !is_rival(lineage));
                matching.parts.push(parts);
            }
        }
    }

    fn copies(&self, matching: &Matching) -> Vec<Lineage> {
        let is_copy = |copy: &Lineage| {
            let needed = if copy.target.is_distinctive() { 3.0 } else { 8.0 };
            // Two flags can agree on nearly all rows, but a copy is as true to its source as the source is to itself.
            let own = matching.successors.iter().find(|kept| kept.source == copy.source).map_or(1.0, Lineage::share);
            (copy.target.is_distinctive() || copy.share() >= own - TIE / 10.0)
                && copy.strength() >= (self.study.options.copy_threshold + NEIGHBOUR_MARGIN).min(1.0)
                && copy.evidence() >= needed
                && !self.study.hints.states(&copy.source, &copy.target)
        };
        let [_, appeared] = self.without(&matching.explained());
        let fit = |source: &ColumnRef, target: &ColumnRef| Fit::of_copy(self.rows.trial(source, target));
        assign(self.candidates(&self.old.columns.iter().collect_vec(), &appeared, fit, is_copy), false)
    }

    fn add_code_tables(&self, matching: &mut Matching) {
        let options = &self.study.options;
        let coded = |source: &ColumnRef, target: &ColumnRef| {
            let fit = Fit::of_codes(self.rows.trial(source, target), source, target)?;
            let lineage = Lineage::new(source, target, Support::Rows(fit));
            let needed = if lineage.name_likeness() >= names::RESPELLED { 1.0 } else { 8.0 };
            (lineage.strength() >= options.recode_threshold.midpoint(SETTLED) && lineage.evidence() >= needed)
                .then_some(lineage)
        };
        let copied = matching.copies.iter().map(|copy| &copy.target);
        let [gone, appeared] = self.without(&matching.explained().into_iter().chain(copied).collect());
        let pairs = iproduct!(gone, appeared).filter(|(source, target)| {
            source.distinct.min(target.distinct) >= 0.5 * source.distinct.max(target.distinct)
                && self.study.hints.allows(source, target)
        });
        let renames = pairs.take(MAX_CODED_PAIRS).filter_map(|(source, target)| coded(source, target));
        matching.provisional = assign(renames.collect(), true);

        for lineage in std::mem::take(&mut matching.successors) {
            let is_weak = lineage.fit().is_some() && lineage.strength() < options.recode_threshold;
            let may_be_key =
                is_weak && (lineage.source.kind, lineage.target.kind) == (Some(Kind::Text), Some(Kind::Whole));
            let may_be_relabelled = lineage.fit().is_some_and(|fit| fit.rule == Rule::Same)
                && lineage.strength() < SETTLED
                && lineage.source.has_labels();
            let lineage = (is_weak || may_be_relabelled)
                .then(|| coded(&lineage.source, &lineage.target))
                .flatten()
                .unwrap_or(lineage);
            if may_be_key { &mut matching.provisional } else { &mut matching.successors }.push(lineage);
        }
    }

    /// The fits of each target to the likeliest of the sources, as far as they hold.
    fn candidates(
        &self,
        sources: &[&ColumnRef],
        targets: &[&ColumnRef],
        fit: impl Fn(&ColumnRef, &ColumnRef) -> Fit,
        holds: impl Fn(&Lineage) -> bool,
    ) -> Vec<Lineage> {
        let (Study { hints, journal, .. }, length) =
            (self.study, MIN_SHORTLIST.max(MEASURED_PAIRS / targets.len().max(1)));
        let measured = targets.iter().flat_map(|target| {
            let others =
                sources.iter().copied().filter(|source| source.name != target.name && hints.allows(source, target));
            let shortlist = glance::shortlist(others, target, self.rows, length);
            shortlist.into_iter().map(|source| Lineage::new(source, target, Support::Rows(fit(source, target))))
        });
        let mut measured = measured.inspect(|lineage| journal.candidate(lineage)).collect_vec();
        let count = measured.len();
        measured.retain(holds);
        journal.filter(Filter::Glance, sources.len() * targets.len(), count);
        journal.filter(Filter::RowsInTable, count, measured.len());
        measured
    }
}

fn merit(lineage: &Lineage) -> f64 {
    let distance = lineage.source.position.abs_diff(lineage.target.position) as f64;
    lineage.fit().map_or(0.0, Fit::merit) + TIE * lineage.name_likeness() + 0.001 / (1.0 + distance)
}

/// Gives each target its best source, strongest first, and notes the ties.
fn assign(candidates: Vec<Lineage>, each_source_once: bool) -> Vec<Lineage> {
    let ranked =
        candidates.into_iter().map(|candidate| (merit(&candidate), candidate)).sorted_by(|a, b| b.0.total_cmp(&a.0));
    let (mut chosen, mut used) = (Vec::<Lineage>::new(), HashSet::new());
    let mut by_target = HashMap::<ColumnRef, usize>::new();
    for (_, candidate) in ranked {
        match by_target.get(&candidate.target) {
            // What needs a rule is no rival to plain equality.
            Some(&index) if *chosen[index].rule() == Rule::Same && *candidate.rule() != Rule::Same => {}
            Some(&index) if candidate.strength() >= chosen[index].strength() - TIE => {
                chosen[index].alternatives.push(candidate)
            }
            Some(_) => {}
            None if used.insert(candidate.source.clone()) || !each_source_once => {
                by_target.insert(candidate.target.clone(), chosen.len());
                chosen.push(candidate);
            }
            None => {}
        }
    }
    chosen
}
