//! Pairs the rows of two tables by a key, and says how each pair differs.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, ListBuilder, RecordBatch, StringArray, StringBuilder, StructArray, UInt32Array,
    UInt64Array,
};
use datafusion::arrow::compute::{filter_record_batch, take};
use datafusion::arrow::datatypes::Fields;
use datafusion::common::Result;
use hashbrown::HashSet;
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};

use super::operand::{Operand, absorb, key_words};
use super::{Change, Tolerance, conformed, word_columns};
use crate::planner::buckets::{Groups, Kernel, words};

/// Rows that repeat a key are paired by how few columns differ, if that takes no more trials than this.
const MAX_TRIALS: usize = 4096;
const NONE: u32 = u32::MAX;

/// Its result has `key_hash` and `change`, and for whole rows also `changed_columns`, `old` and `new`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pairing {
    pub sides: [Side; 2],
    /// The name and the tolerance of each compared column.
    pub columns: Vec<(String, Tolerance)>,
    /// If given, whole rows are carried, but only those that pass. Otherwise only hashes are.
    pub whole_rows: Option<Sieve>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Side {
    /// The key, or else all the compared columns.
    pub key: Vec<Operand>,
    pub compared: Vec<Operand>,
    /// These settle which of several equal rows is left over.
    pub others: Vec<Operand>,
    /// The columns that a whole row has in the result, and after them those that are only compared.
    pub carried: Fields,
    pub shown: usize,
}

/// Lets through the keys that have changed, and a few others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sieve {
    bits: Vec<u64>,
    ceiling: u64,
}

impl Sieve {
    pub fn open() -> Self {
        Self { bits: vec![u64::MAX], ceiling: u64::MAX }
    }

    pub fn of(key_hashes: &[u64]) -> Self {
        let ceiling = key_hashes.iter().copied().max().unwrap_or(0);
        let mut sieve = Self { bits: vec![0; (key_hashes.len() / 4).next_power_of_two()], ceiling };
        for &hash in key_hashes {
            let (word, marks) = sieve.place(hash);
            sieve.bits[word] |= marks;
        }
        sieve
    }

    fn place(&self, hash: u64) -> (usize, u64) {
        (
            (hash >> 18) as usize & (self.bits.len() - 1),
            1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63),
        )
    }

    fn passes(&self, hash: u64) -> bool {
        let (word, marks) = self.place(hash);
        (self.bits[word] & marks == marks) & (hash <= self.ceiling)
    }
}

/// The old and the new row of each change, of which one may be [`NONE`].
type Pairs = Vec<[u32; 2]>;

/// A side's rows in a bucket.
struct Rows<'a> {
    key: [&'a [u64]; 2],
    hashes: &'a [u64],
    /// The hashes of the columns that are not compared.
    others: Option<&'a [u64]>,
    carried: &'a [ArrayRef],
}

impl<'a> Rows<'a> {
    fn new(batch: &'a RecordBatch, side: &Side, is_whole: bool) -> Self {
        let count = batch.num_columns() - if is_whole { side.carried.len() } else { 0 };
        let key_words = count - 1 - usize::from(is_whole);
        Self {
            key: [words(batch, 0), words(batch, key_words - 1)],
            hashes: words(batch, key_words),
            others: is_whole.then(|| words(batch, count - 1)),
            carried: &batch.columns()[count..],
        }
    }

    /// Sorts by the values alone, so that nothing depends on the order in which the rows came.
    fn sort(&self, rows: &mut [u32]) {
        rows.sort_unstable_by_key(|&row| (self.hashes[row as usize], self.others.map(|others| others[row as usize])));
    }

    fn take(&self, side: &Side, rows: impl Iterator<Item = u32>) -> Result<(RecordBatch, UInt32Array)> {
        let rows: UInt32Array = rows.map(|row| (row != NONE).then_some(row)).collect();
        let columns = self.carried.iter().map(|column| take(column, &rows, None)).try_collect()?;
        Ok((super::batch(side.carried.clone(), columns, rows.len())?, rows))
    }
}

impl Kernel for Pairing {
    fn key(&self, input: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        let side = &self.sides[input];
        let (mut words, mut rows) = (key_words(&side.key, rows)?, rows.clone());
        if let Some(sieve) = self.whole_rows.as_ref().filter(|sieve| sieve.bits != [u64::MAX]) {
            let passes = BooleanArray::from_iter(words[0].iter().map(|&hash| sieve.passes(hash)));
            rows = filter_record_batch(&rows, &passes)?;
            words.iter_mut().for_each(|words| *words = passes.values().set_indices().map(|row| words[row]).collect());
        }
        let mut hashes = words[0].clone();
        absorb(&mut hashes, &side.compared, &rows)?;
        words.push(hashes);
        if self.whole_rows.is_none() {
            return word_columns(words, &Fields::empty(), Vec::new());
        }
        let mut others = vec![0; rows.num_rows()];
        absorb(&mut others, &side.others, &rows)?;
        words.push(others);
        word_columns(words, &side.carried, conformed(&rows, &side.carried)?)
    }

    fn reduce(&self, sides: &[RecordBatch]) -> Result<RecordBatch> {
        let rows = [0, 1].map(|side| Rows::new(&sides[side], &self.sides[side], self.whole_rows.is_some()));
        let (mut pairs, crowds) =
            by_key(&rows, without_equals(&rows, !self.sides.iter().all(|side| side.others.is_empty())));
        self.pair_crowds(&rows, crowds, &mut pairs)?;

        let key_hash = |&[old, new]: &[u32; 2]| {
            if old == NONE { rows[1].key[0][new as usize] } else { rows[0].key[0][old as usize] }
        };
        let change = |pair: &[u32; 2]| Change::between(pair.map(|row| row != NONE)).name();
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            ("key_hash", Arc::new(UInt64Array::from_iter_values(pairs.iter().map(key_hash)))),
            ("change", Arc::new(StringArray::from_iter_values(pairs.iter().map(change)))),
        ];
        let mut is_change = vec![true; pairs.len()];
        if self.whole_rows.is_some() {
            let [old, new] = [0, 1].map(|side| rows[side].take(&self.sides[side], pairs.iter().map(|pair| pair[side])));
            let (old, new) = (old?, new?);
            let (differences, mut names) = (self.differences(&old.0, &new.0)?, ListBuilder::new(StringBuilder::new()));
            for (row, pair) in pairs.iter().enumerate() {
                let changed =
                    self.columns.iter().zip(&differences).filter(|(_, differs)| differs[row] && !pair.contains(&NONE));
                let changed = changed.map(|((name, _), _)| names.values().append_value(name)).count();
                is_change[row] = changed > 0 || pair.contains(&NONE);
                names.append(true);
            }
            columns.push(("changed_columns", Arc::new(names.finish())));
            for ((name, side), (batch, indices)) in ["old", "new"].into_iter().zip(&self.sides).zip([old, new]) {
                let (fields, values) = (side.carried[..side.shown].into(), batch.columns()[..side.shown].to_vec());
                let structs =
                    StructArray::try_new_with_length(fields, values, indices.nulls().cloned(), indices.len())?;
                columns.push((name, Arc::new(structs)));
            }
        }
        let result =
            RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true)))?;
        Ok(filter_record_batch(&result, &is_change.into())?)
    }
}

impl Pairing {
    /// For each compared column, on which of these pairs of rows it differs.
    fn differences(&self, old: &RecordBatch, new: &RecordBatch) -> Result<Vec<Vec<bool>>> {
        let operands = self.sides[0].compared.iter().zip(&self.sides[1].compared);
        let compare = |((before, after), (_, tolerance)): ((&Operand, &Operand), &(String, Tolerance))| {
            let mut differs =
                before.hashes(old)?.into_iter().zip(after.hashes(new)?).map(|(a, b)| a != b).collect_vec();
            if !tolerance.is_exact() {
                tolerance.forgive(&before.values(old)?, &after.values(new)?, &mut differs)?;
            }
            Ok(differs)
        };
        operands.zip(&self.columns).map(compare).collect()
    }

    /// Pairs the changed rows of the keys that have several, the most alike first.
    fn pair_crowds(&self, rows: &[Rows; 2], crowds: Vec<[Vec<u32>; 2]>, pairs: &mut Pairs) -> Result<()> {
        for mut crowd in crowds {
            crowd.iter_mut().zip(rows).for_each(|(members, rows)| rows.sort(members));
            if self.whole_rows.is_some() && crowd[0].len() * crowd[1].len() <= MAX_TRIALS {
                let trials = iproduct!(&crowd[0], &crowd[1]).map(|(&old, &new)| [old, new]).collect_vec();
                let [old, new] =
                    [0, 1].map(|side| rows[side].take(&self.sides[side], trials.iter().map(|pair| pair[side])));
                let differences = self.differences(&old?.0, &new?.0)?;
                let distance = |trial: &usize| differences.iter().filter(|differs| differs[*trial]).count();
                let mut taken = [HashSet::new(), HashSet::new()];
                for [old, new] in (0..trials.len()).sorted_by_cached_key(distance).map(|trial| trials[trial]) {
                    if !taken[1].contains(&new) && taken[0].insert(old) && taken[1].insert(new) {
                        pairs.push([old, new]);
                    }
                }
                crowd.iter_mut().zip(&taken).for_each(|(members, taken)| members.retain(|row| !taken.contains(row)));
            }
            pairs.extend(
                crowd[0].iter().zip_longest(&crowd[1]).map(|pair| pair.or(&NONE, &NONE)).map(|(&a, &b)| [a, b]),
            );
        }
        Ok(())
    }
}

/// The rows of each side that are left when each has cancelled one equal row of the other.
fn without_equals(rows: &[Rows; 2], needs_order: bool) -> [Vec<u32>; 2] {
    let [old, mut new] = rows.each_ref().map(|rows| {
        let mut order = (0..rows.hashes.len() as u32).collect_vec();
        if needs_order && rows.others.is_some() {
            rows.sort(&mut order);
        }
        order
    });
    // A slot has the first old row with some hash, which leads a chain of those that are still unmatched.
    let (hashes, mut slots) = (rows[0].hashes, vec![NONE; (2 * old.len() + 1).next_power_of_two()]);
    let (mut unmatched, mut next) = (vec![NONE; old.len()], vec![NONE; old.len()]);
    let find = |slots: &[u32], hash: u64| {
        let mut slot = hash as usize & (slots.len() - 1);
        while hashes.get(slots[slot] as usize).is_some_and(|&other| other != hash) {
            slot = (slot + 1) & (slots.len() - 1);
        }
        slot
    };
    for &row in old.iter().rev() {
        let slot = find(&slots, hashes[row as usize]);
        slots[slot] = if slots[slot] == NONE { row } else { slots[slot] };
        next[row as usize] = std::mem::replace(&mut unmatched[slots[slot] as usize], row);
    }
    new.retain(|&row| match unmatched.get_mut(slots[find(&slots, rows[1].hashes[row as usize])] as usize) {
        Some(partner) if *partner != NONE => {
            *partner = next[*partner as usize];
            false
        }
        _ => true,
    });
    let chain =
        |first: u32| std::iter::successors(Some(first), |&row| Some(next[row as usize]).filter(|&row| row != NONE));
    [unmatched.into_iter().filter(|&first| first != NONE).flat_map(chain).collect(), new]
}

/// The changes that are plain, and the rows of each key that has several on one side and some on the other.
fn by_key(rows: &[Rows; 2], changed: [Vec<u32>; 2]) -> (Pairs, Vec<[Vec<u32>; 2]>) {
    let [low, high] = [0, 1].map(|word| {
        let of_side = |side: usize| changed[side].iter().map(move |&row| rows[side].key[word][row as usize]);
        of_side(0).chain(of_side(1)).collect_vec()
    });
    let (mut pairs, mut crowds, olds) = (Vec::new(), Vec::new(), changed[0].len());
    for members in Groups::of_hashes(&low, &high).iter_mut() {
        let (old, new) = members.split_at(members.partition_point(|&member| (member as usize) < olds));
        let old = old.iter().map(|&member| changed[0][member as usize]);
        let new = new.iter().map(|&member| changed[1][member as usize - olds]);
        if old.len() * new.len() > 1 {
            crowds.push([old.collect(), new.collect()]);
        } else {
            pairs.extend(old.zip_longest(new).map(|pair| <[u32; 2]>::from(pair.or(NONE, NONE))));
        }
    }
    (pairs, crowds)
}
