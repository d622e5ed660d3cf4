//! Pairs new rows and columns with those of a stored segment.

use std::collections::HashMap;
use std::ops::Range;

use datafusion::arrow::datatypes::Fields;
use datafusion::common::Result;
use itertools::Itertools;
use lakediff_udfs::value::mix;

use super::marks::{Hashed, liveliness};
use crate::lake::archive::{Decoded, Segment};

const NONE: u32 = u32::MAX;
/// A row that has changed is looked up by so many single columns, and so many rows are tried for each.
const KEYS: usize = 3;
const TRIES: usize = 8;
const WITNESSES: usize = 64;
const GLANCED_ROWS: usize = 2048;

pub(super) struct Old {
    pub segment: Segment,
    pub decoded: Decoded,
    /// Those of a Parquet file's columns.
    pub names: Vec<String>,
}

pub(super) struct Alignment {
    pub old: Old,
    /// For each new column, an old one of the same type.
    pub columns: Vec<Option<usize>>,
    /// For each new row, an old one that no other has.
    pub partners: Vec<Option<u32>>,
    /// The stretch of new rows that continues the segment.
    pub rows: Range<usize>,
}

/// An old and a new column, and how much it says that two rows agree in it.
struct Pair<'a> {
    old: &'a [u64],
    new: &'a [u64],
    /// The different values among some old rows.
    variety: usize,
    weight: u32,
}

impl Alignment {
    pub fn find(old: Old, new: &Hashed, fields: &Fields) -> Result<Option<Self>> {
        let before = Hashed::new(old.decoded.columns.clone())?;
        let guesses = guess_columns(&before, &old.names, new, fields);
        let pairs = guesses.iter().zip(&new.cells).filter_map(|(guess, new)| {
            let old = &before.cells[(*guess)?];
            let variety = old.iter().step_by(old.len().div_ceil(GLANCED_ROWS).max(1)).unique().count();
            Some(Pair { old, new, variety, weight: liveliness(old) * variety.bit_width() })
        });
        let partners = pair_rows(&pairs.collect_vec());
        let rows = densest(&partners);
        if rows.is_empty() || rows.len() < old.segment.rows.min(partners.len()) / 16 {
            return Ok(None);
        }
        let paired = rows.clone().filter_map(|row| Some((partners[row]? as usize, row)));
        let witnesses = paired.step_by(rows.len().div_ceil(WITNESSES)).collect_vec();
        let agrees = |old: usize, column: usize| {
            let differing = witnesses.iter().filter(|&&(then, now)| before.cells[old][then] != new.cells[column][now]);
            before.columns[old].data_type() == new.columns[column].data_type()
                && differing.take(witnesses.len() / 4 + 1).count() <= witnesses.len() / 4
        };
        let confirm = |(column, guess): (usize, &Option<usize>)| {
            guess.iter().copied().chain(0..before.columns.len()).find(|&old| agrees(old, column)).or(*guess)
        };
        let columns = guesses.iter().enumerate().map(confirm).collect();
        Ok(Some(Self { old, columns, partners, rows }))
    }
}

/// By the runs of values that they share, and where those do not tell, by name or by position.
fn guess_columns(old: &Hashed, old_names: &[String], new: &Hashed, fields: &Fields) -> Vec<Option<usize>> {
    let runs = old.signatures.iter().enumerate().flat_map(|(column, runs)| runs.iter().map(move |&run| (run, column)));
    let holders = runs.into_group_map();
    let by_name: HashMap<&String, usize> = old_names.iter().zip(0..).collect();
    let guess = |column: usize| {
        let sharing = new.signatures[column].iter().filter_map(|run| holders.get(run));
        let mut scores = sharing.flat_map(|holders| holders.iter().take(TRIES).copied()).counts();
        let fallback = by_name.get(fields[column].name()).copied().or((column < old.columns.len()).then_some(column));
        if let Some(fallback) = fallback {
            let shared = old.signatures[fallback].iter().filter(|run| new.signatures[column].contains(run));
            scores.insert(fallback, 2 * shared.count() + 1);
        }
        scores.retain(|&other, _| old.columns[other].data_type() == new.columns[column].data_type());
        scores.into_iter().max_by_key(|&(other, score)| (score, other)).map(|(other, _)| other)
    };
    (0..new.columns.len()).map(guess).collect()
}

/// Equal rows are paired first, so that no mere likeness takes their partners.
fn pair_rows(pairs: &[Pair]) -> Vec<Option<u32>> {
    let whole = |columns: Vec<&[u64]>| {
        let mut hashes = vec![0_u64; columns.first().map_or(0, |cells| cells.len())];
        for cells in columns {
            hashes.iter_mut().zip(cells).for_each(|(hash, cell)| *hash = hash.rotate_left(7).wrapping_mul(5) ^ cell);
        }
        hashes
    };
    let (old, new) = rayon::join(
        || whole(pairs.iter().map(|pair| pair.old).collect()),
        || whole(pairs.iter().map(|pair| pair.new).collect()),
    );
    let mut pairing = Pairing { partners: vec![None; new.len()], is_used: vec![false; old.len()], unused: old.len() };
    pairing.extend(&[(&old, &new)], 1, 1, |then, now| u32::from(old[then] == new[now]));

    let keys = pairs.iter().k_largest_by_key(KEYS, |pair| (pair.variety, pair.weight)).map(|pair| (pair.old, pair.new));
    let total: u32 = pairs.iter().map(|pair| pair.weight).sum();
    let score = |then: usize, now: usize| {
        pairs.iter().map(|pair| pair.weight * u32::from(pair.old[then] == pair.new[now])).sum()
    };
    pairing.extend(&keys.collect_vec(), (total / 5 * 2).max(1), total, score);
    pairing.partners
}

struct Pairing {
    partners: Vec<Option<u32>>,
    is_used: Vec<bool>,
    unused: usize,
}

impl Pairing {
    /// Most rows follow the partner of the row before. One that fits there worse than that did is looked up by the
    /// old and new hashes in `keys`.
    fn extend(&mut self, keys: &[(&[u64], &[u64])], least: u32, most: u32, score: impl Fn(usize, usize) -> u32) {
        let (mut next, mut usual, mut indexes) = (0, most, None);
        for (now, partner) in self.partners.iter_mut().enumerate() {
            if self.unused == 0 {
                break;
            } else if partner.is_none() {
                let mut best = (self.is_used.get(next) == Some(&false)).then(|| (score(next, now), next));
                if best.is_none_or(|(score, _)| score < usual) {
                    let build = || keys.iter().map(|(old, new)| (Index::new(old, &self.is_used), *new)).collect_vec();
                    for (index, new) in indexes.get_or_insert_with(build) {
                        let rivals = index.find(new[now], &self.is_used).map(|then| (score(then, now), then));
                        best = rivals.fold(best, |best, rival| best.filter(|best| best.0 >= rival.0).or(Some(rival)));
                    }
                }
                if let Some((score, then)) = best.filter(|&(score, _)| score >= least) {
                    (*partner, self.is_used[then], self.unused, usual) =
                        (Some(then as u32), true, self.unused - 1, score);
                }
            }
            next = partner.map_or(next, |then| then as usize + 1);
        }
    }
}

/// The rows that have each hash, as chains.
struct Index<'a> {
    keys: &'a [u64],
    firsts: Vec<u32>,
    nexts: Vec<u32>,
}

impl<'a> Index<'a> {
    fn new(keys: &'a [u64], is_used: &[bool]) -> Self {
        let mut index =
            Self { keys, firsts: vec![NONE; keys.len().next_power_of_two()], nexts: vec![NONE; keys.len()] };
        for (row, &key) in keys.iter().enumerate().rev().filter(|&(row, _)| !is_used[row]) {
            let bucket = index.bucket(key);
            index.nexts[row] = std::mem::replace(&mut index.firsts[bucket], row as u32);
        }
        index
    }

    fn bucket(&self, key: u64) -> usize {
        mix(key) as usize & (self.firsts.len() - 1)
    }

    fn find(&mut self, key: u64, is_used: &[bool]) -> impl Iterator<Item = usize> {
        let bucket = self.bucket(key);
        let Self { keys, firsts, nexts } = self;
        while is_used.get(firsts[bucket] as usize) == Some(&true) {
            firsts[bucket] = nexts[firsts[bucket] as usize];
        }
        let chain = std::iter::successors(Some(firsts[bucket] as usize), |&row| Some(*nexts.get(row)? as usize));
        chain.take(TRIES).filter(move |&row| keys.get(row) == Some(&key) && !is_used[row])
    }
}

/// The stretch in which rows with a partner most outweigh those without.
fn densest(partners: &[Option<u32>]) -> Range<usize> {
    let (mut best, mut start, mut sum) = ((0, 0..0), 0, 0_i64);
    for (row, partner) in partners.iter().enumerate() {
        sum += if partner.is_some() { 3 } else { -1 };
        if sum < 0 {
            (start, sum) = (row + 1, 0);
        } else if sum > best.0 {
            best = (sum, start..row + 1);
        }
    }
    best.1
}
