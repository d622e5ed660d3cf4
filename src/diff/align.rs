//! Finds which row of a table's old version is which row of the new.
//!
//! No key is declared, and a column that looks like one may have been renumbered. So several keys
//! are tried, and the one under which most of the other columns agree wins.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::agreement::{Agreement, Link, Trial};
use super::rule::Rule;
use crate::planner::{Cell, Column, ColumnRef, Profile, Sample, combine};

const MAX_PAIRS: usize = 32;
const NAME_BONUS: f64 = 1.15;
const MAX_SEEDS: usize = 5;
/// Each costs a pass over both versions, unless an earlier anchor aligned their rows.
const MAX_OTHER_PAIRINGS: usize = 2;
const MAX_KEY_COLUMNS: usize = 8;
/// How often a load may have been repeated by mistake.
const MAX_COPIES: usize = 4;
/// Sampling by a column with more rows to a value gives too few different values.
const MAX_ANCHOR_FAN_OUT: f64 = 32.0;
/// Columns without a namesake are compared with each other, up to so many on each side.
const MAX_UNPAIRED: usize = 64;

/// An old and a new column whose values overlap, so that they may be the same column.
#[derive(Clone, Debug)]
pub(super) struct Pair {
    pub old: ColumnRef,
    pub new: ColumnRef,
    /// The share of the smaller side's distinct values that the other has.
    pub overlap: f64,
}

impl Pair {
    pub fn new(old: &ColumnRef, new: &ColumnRef) -> Self {
        let overlap = old.sketch.overlap(&new.sketch);
        let overlap = overlap.shared as f64 / overlap.left.min(overlap.right).max(1) as f64;
        Self { old: old.clone(), new: new.clone(), overlap }
    }

    fn shared_values(&self) -> f64 {
        self.overlap * self.old.distinct.min(self.new.distinct)
    }

    fn has_one_name(&self) -> bool {
        self.old.name == self.new.name
    }

    /// Whether a sample by this column has enough different rows, and mostly the same on both sides.
    pub fn is_anchor(&self) -> bool {
        self.old.fan_out().max(self.new.fan_out()) <= MAX_ANCHOR_FAN_OUT && self.overlap >= 0.02
    }
}

/// The pairs that could be part of a key or bear witness to one, the most telling first.
pub(super) fn pairs(old: &Profile, new: &Profile) -> Vec<Pair> {
    let by_name: HashMap<&str, &ColumnRef> = new.columns.iter().map(|column| (column.name.as_str(), column)).collect();
    let namesake = |column: &ColumnRef| Some(Pair::new(column, by_name.get(column.name.as_str())?));
    let mut pairs: Vec<Pair> = old.columns.iter().filter_map(namesake).filter(|pair| pair.overlap > 0.0).collect();

    let settled: HashSet<String> =
        pairs.iter().filter(|pair| pair.overlap >= 0.5).map(|pair| pair.old.name.clone()).collect();
    let [olds, news] = [old, new].map(|table| {
        let open = table.columns.iter().filter(|column| !settled.contains(column.name.as_str()));
        open.sorted_by_key(|column| Reverse(column.distinct as u64)).take(MAX_UNPAIRED).collect_vec()
    });
    let renamed = news.iter().flat_map(|new| {
        let others =
            olds.iter().filter(|old| old.name != new.name).map(|old| (old.sketch.overlap(&new.sketch).jaccard(), old));
        let likely = others.filter(|&(jaccard, _)| jaccard >= 0.3).sorted_by(|a, b| b.0.total_cmp(&a.0));
        likely.take(2).map(|(_, old)| Pair::new(old, new))
    });
    let renamed = renamed.collect_vec();
    pairs.extend(renamed);

    // Keys tend to stand first and to keep their names, which settles near ties.
    let rank = |pair: &Pair| {
        pair.shared_values()
            * if pair.has_one_name() { NAME_BONUS } else { 1.0 }
            * (1.0 + 0.2 / (1 + pair.old.position) as f64)
    };
    let leftmost = pairs.iter().min_by_key(|pair| pair.old.position).cloned();
    pairs.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    pairs.truncate(MAX_PAIRS);
    pairs.extend(leftmost.filter(|first| pairs.iter().all(|pair| pair.old != first.old)));
    pairs
}

/// The keys by which to sample a table that is too large to take whole, the likeliest first.
pub(super) fn anchors(pairs: &[Pair], rows: u64) -> Vec<Vec<Pair>> {
    let mut anchors = pairs.iter().filter(|pair| pair.is_anchor()).take(2).map(|pair| vec![pair.clone()]).collect_vec();
    if anchors.is_empty() && !pairs.is_empty() {
        // A table of measures by dimensions has its dimensions first.
        let mut combinations = 1.0;
        let by_position = pairs.iter().sorted_by_key(|pair| pair.old.position).unique_by(|pair| pair.old.position);
        let columns = by_position.unique_by(|pair| pair.new.position).take_while_inclusive(|pair| {
            combinations *= pair.old.distinct;
            combinations < rows as f64
        });
        anchors.push(columns.cloned().collect_vec());
        anchors.extend(list_other_pairings(&anchors[0], pairs, rows));
    }
    anchors
}

/// The other ways of pairing the leading old columns with new ones. Two renamed columns with one domain, such as the
/// ids in a bridge table, have equal sketches, so only the rows show which is which.
fn list_other_pairings(first: &[Pair], pairs: &[Pair], rows: u64) -> Vec<Vec<Pair>> {
    let by_column =
        pairs.iter().into_group_map_by(|pair| pair.old.position).into_iter().sorted_by_key(|(position, _)| *position);
    let mut combinations = 1.0;
    let leading = by_column.map(|(_, candidates)| candidates).take_while_inclusive(|candidates| {
        combinations *= candidates[0].old.distinct;
        combinations < rows as f64
    });
    let is_first = |pairing: &[&Pair]| {
        pairing.iter().map(|pair| [&pair.old, &pair.new]).eq(first.iter().map(|pair| [&pair.old, &pair.new]))
    };
    let pairings = leading.take(MAX_KEY_COLUMNS).multi_cartesian_product();
    let pairings = pairings
        .take(MAX_PAIRS)
        .filter(|pairing| pairing.iter().map(|pair| &pair.new).all_unique() && !is_first(pairing));
    pairings.take(MAX_OTHER_PAIRINGS).map(|pairing| pairing.into_iter().cloned().collect()).collect()
}

/// The old and new columns of a key, and for each new row that has an old version, a link to it.
pub(super) type Aligned = (Vec<[ColumnRef; 2]>, Vec<Link>);

/// Takes all the pairs as the key, without question.
pub(super) fn align_by(pairs: &[Pair], old: &Sample, new: &Sample) -> Option<Aligned> {
    let search = Search::new(pairs, old, new);
    let key = (0..pairs.len()).fold(None, |key, pair| Some(search.extend(key.as_ref(), pair)))?;
    Some((search.columns(&key), search.links(&key)))
}

/// `None` if no key can be trusted.
pub(super) fn align(pairs: &[Pair], old: &Sample, new: &Sample) -> Option<Aligned> {
    let search = Search::new(pairs, old, new);

    // A constant tells no rows apart, and would only count as one more column that agrees.
    let leftmost = pairs.iter().position_min_by_key(|pair| (pair.old.distinct <= 1.0, pair.old.position))?;
    let mut best: Option<Alignment> = None;
    for seed in [leftmost]
        .into_iter()
        .chain((0..pairs.len().min(MAX_SEEDS)).filter(|&seed| pairs[seed].old.distinct > 1.0))
        .unique()
    {
        if let Some(alignment) = search.judge(search.grow(seed)) {
            if alignment.is_beyond_doubt {
                return Some(alignment.aligned);
            }
            best = best.filter(|best| best.agreeing_cells >= alignment.agreeing_cells).or(Some(alignment));
        }
    }
    best.map(|alignment| alignment.aligned)
}

struct Search<'a> {
    pairs: &'a [Pair],
    samples: [&'a Sample; 2],
    /// How many rows of each sample the other one could have too.
    rows: [usize; 2],
}

/// A candidate key, and how it groups the rows.
struct Key {
    pairs: Vec<usize>,
    hashes: [Vec<u64>; 2],
    /// For each value of the key and each side, how many rows have it, and the last of them.
    groups: HashMap<u64, [(usize, usize); 2]>,
}

struct Alignment {
    aligned: Aligned,
    agreeing_cells: f64,
    is_beyond_doubt: bool,
}

impl Key {
    fn shared_values(&self) -> usize {
        self.groups.values().filter(|[old, new]| old.0 > 0 && new.0 > 0).count()
    }

    /// The lesser of the two sides' shares of rows that the key tells apart.
    fn uniqueness(&self) -> f64 {
        let share = |side: usize| {
            self.groups.values().filter(|group| group[side].0 > 0).count() as f64
                / self.hashes[side].len().max(1) as f64
        };
        share(0).min(share(1))
    }

    /// For each value that one side has once, and the other no more than so many times.
    fn links(&self, copies: usize) -> Vec<Link> {
        let shared = self.groups.values().filter(|[old, new]| old.0.min(new.0) == 1 && old.0.max(new.0) <= copies);
        let links = shared.map(|[old, new]| Link { target: new.1, sources: vec![old.1] });
        links.sorted_by_key(|link| link.target).collect()
    }
}

impl<'a> Search<'a> {
    fn new(pairs: &'a [Pair], old: &'a Sample, new: &'a Sample) -> Self {
        let ceiling = old.ceiling.min(new.ceiling);
        Self { pairs, samples: [old, new], rows: [old, new].map(|sample| sample.rows_below(ceiling)) }
    }

    fn columns(&self, key: &Key) -> Vec<[ColumnRef; 2]> {
        key.pairs.iter().map(|&pair| [self.pairs[pair].old.clone(), self.pairs[pair].new.clone()]).collect()
    }

    fn cells(&self, pair: &Pair) -> [&[Cell]; 2] {
        let cells = |side: usize, column: &Column| &self.samples[side].cells(column)[..self.rows[side]];
        [cells(0, &pair.old), cells(1, &pair.new)]
    }

    fn extend(&self, key: Option<&Key>, pair: usize) -> Key {
        let cells = self.cells(&self.pairs[pair]);
        let hashes = [0, 1].map(|side| {
            let start = |row: usize| key.map_or(0, |key| key.hashes[side][row]);
            cells[side].iter().enumerate().map(|(row, cell)| combine(start(row), cell.hash)).collect_vec()
        });
        let mut groups = HashMap::<u64, [(usize, usize); 2]>::with_capacity(self.rows[0]);
        for (side, hashes) in hashes.iter().enumerate() {
            for (row, &hash) in hashes.iter().enumerate() {
                let group = &mut groups.entry(hash).or_default()[side];
                *group = (group.0 + 1, row);
            }
        }
        Key { pairs: key.iter().flat_map(|key| &key.pairs).copied().chain([pair]).collect(), hashes, groups }
    }

    /// Repeated rows are left out, unless one version of a table has nearly all of its rows several times.
    fn links(&self, key: &Key) -> Vec<Link> {
        let Pair { old, new, .. } = &self.pairs[key.pairs[0]];
        let single = key.links(1);
        if old.table.name != new.table.name || 4 * single.len() >= key.shared_values() {
            return single;
        }
        key.links(MAX_COPIES)
    }

    /// Adds columns to a key while that tells more of the shared rows apart.
    fn grow(&self, seed: usize) -> Key {
        let mut key = self.extend(None, seed);
        while key.uniqueness() < 0.99 && key.pairs.len() < MAX_KEY_COLUMNS {
            let is_unused = |pair: &Pair| {
                key.pairs.iter().all(|&used| self.pairs[used].old != pair.old && self.pairs[used].new != pair.new)
            };
            let longer = self.pairs.iter().positions(is_unused).map(|pair| self.extend(Some(&key), pair));
            match longer.min_by_key(|longer| Reverse(longer.shared_values())) {
                Some(longer) if longer.shared_values() as f64 > 1.01 * key.shared_values() as f64 => key = longer,
                _ => break,
            }
        }
        key
    }

    /// How each new column outside the key agrees with the old one that suits it best.
    fn witnesses(&self, key: &Key, links: &[Link]) -> Vec<Agreement> {
        let is_outside = |pair: &&Pair| key.pairs.iter().all(|&used| self.pairs[used].new != pair.new);
        let varied = self.pairs.iter().filter(is_outside).filter(|pair| pair.new.distinct > 1.0);
        let by_column = varied.sorted_by_key(|pair| pair.new.position).chunk_by(|pair| pair.new.position);
        let agreement = |pair: &Pair| {
            let [source, target] = self.cells(pair);
            Rule::Same.measure(Trial { source, target, links })
        };
        let best =
            |(_, pairs)| Iterator::map(pairs, agreement).max_by(|a: &Agreement, b| a.strength.total_cmp(&b.strength));
        by_column.into_iter().filter_map(best).collect()
    }

    fn judge(&self, key: Key) -> Option<Alignment> {
        let links = self.links(&key);
        let witnesses = self.witnesses(&key, &links);
        let strength: f64 = witnesses.iter().map(|witness| witness.strength).sum();
        let mean_strength = strength / witnesses.len().max(1) as f64;
        let evidence: f64 =
            witnesses.iter().filter(|witness| witness.strength >= 0.5).map(|witness| witness.evidence).sum();
        let coverage = links.len() as f64 / self.rows[0].min(self.rows[1]).max(1) as f64;

        let is_corroborated = mean_strength >= 0.4 && (evidence >= 6.0 || coverage >= 0.5);
        let is_true_key = key.uniqueness() >= 0.95 && coverage >= 0.5;
        // Any two counters match, so a counter is not believed against several witnesses.
        let is_counter = matches!(key.pairs[..], [only] if !self.pairs[only].old.is_distinctive());
        let is_credible = !is_counter || evidence > 0.0 || witnesses.len() < 2;
        let name_bonus = if key.pairs.iter().all(|&pair| self.pairs[pair].has_one_name()) { NAME_BONUS } else { 1.0 };
        (!links.is_empty() && (is_corroborated || (is_true_key && is_credible))).then_some(Alignment {
            agreeing_cells: name_bonus * links.len() as f64 * (strength + key.pairs.len() as f64),
            is_beyond_doubt: coverage >= 0.8 && mean_strength >= 0.8,
            aligned: (self.columns(&key), links),
        })
    }
}
