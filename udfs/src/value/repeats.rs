//! Counts the repeats in a batch of few values, so that each is canonicalised and hashed once.

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, Int32Type};
use datafusion::common::Result;
use itertools::Itertools;

use super::element_type;
use crate::bag::{Interner, Word};

/// With fewer rows to a value, counting costs more than it saves.
const MIN_ROWS_PER_VALUE: usize = 3;
/// Shorter batches are done before the table is cleared.
const MIN_ROWS: usize = 1024;
/// The repeats among so many rows tell roughly how many values there are.
const TRIAL_ROWS: usize = 256;

/// A position in `values` for each distinct bit pattern, and how often the pattern occurs.
struct Repeats<'a> {
    values: &'a ArrayRef,
    positions: UInt32Array,
    counts: Vec<u64>,
}

/// Each value with its number of rows, or `None` where there are too few repeats to gain from.
pub(crate) fn with_counts(array: &ArrayRef) -> Result<Option<(ArrayRef, Vec<u64>)>> {
    let taken = |repeats: Repeats| Ok((take(repeats.values, &repeats.positions, None)?, repeats.counts));
    count_repeats(array).map(taken).transpose()
}

/// This compares what is stored for a row, be it a number, a dictionary code or a string view.
/// Equal bits mean equal values. The reverse need not hold.
fn count_repeats(array: &ArrayRef) -> Option<Repeats<'_>> {
    if array.len() - array.null_count() < MIN_ROWS || array.len() > u32::MAX as usize {
        return None;
    }
    let data = array.to_data();
    match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::Utf8View, _) => count(array, array.as_string_view().views(), |view| view),
        (DataType::Dictionary(_, values), _) if element_type(values) == values.as_ref() => count_codes(array),
        (DataType::Decimal128(..), _) => count_numbers::<i128, u128>(array, &data, |bits| bits as u128),
        (_, Some(1)) => count_numbers::<i8, u64>(array, &data, |bits| bits as u64),
        (_, Some(2)) => count_numbers::<i16, u64>(array, &data, |bits| bits as u64),
        (_, Some(4)) => count_numbers::<i32, u64>(array, &data, |bits| bits as u64),
        (_, Some(8)) => count_numbers::<i64, u64>(array, &data, |bits| bits as u64),
        _ => None,
    }
}

fn count_codes(array: &ArrayRef) -> Option<Repeats<'_>> {
    let dictionary = array.as_any_dictionary();
    let values = Some(dictionary.values()).filter(|values| values.len() <= 4 * dictionary.len())?;
    let codes = cast(dictionary.keys(), &DataType::Int32).ok()?;
    let (counts, _) =
        tally(codes.as_primitive::<Int32Type>().values(), array.nulls(), values.len(), |code| code as usize)?;
    let positions = (0..).zip(&counts).filter(|&(_, &count)| count > 0).map(|(code, _)| code).collect();
    Some(Repeats { values, positions, counts: counts.into_iter().filter(|&count| count > 0).collect() })
}

/// Numbers that lie close together, as dates and quantities do, need no hash table.
fn count_numbers<'a, T: ArrowNativeType + Ord + Into<i128>, W: Word>(
    values: &'a ArrayRef,
    data: &ArrayData,
    word: impl Fn(T) -> W,
) -> Option<Repeats<'a>> {
    let stored = &data.buffer::<T>(0)[..values.len()];
    let glanced = (0..stored.len()).step_by(stored.len() / TRIAL_ROWS).filter(|&row| values.is_valid(row));
    let (least, most): (i128, _) = glanced.map(|row| stored[row].into()).minmax().into_option()?;
    // The rows between those of the glance may lie a little outside their range.
    let span = most.checked_sub(least).and_then(|span| usize::try_from(span).ok()?.checked_add(span as usize / 2 + 16));
    let by_offset = span.filter(|span| *span <= stored.len() / 2).and_then(|span| {
        let start = least.wrapping_sub(span as i128 / 6);
        let offset = |number: T| usize::try_from(number.into().wrapping_sub(start)).unwrap_or(usize::MAX);
        let (counts, rows) = tally(stored, values.nulls(), span, offset)?;
        let (positions, counts): (Vec<_>, _) = rows.into_iter().zip(counts).filter(|&(_, count)| count > 0).unzip();
        Some(Repeats { values, positions: positions.into(), counts })
    });
    by_offset.or_else(|| count(values, stored, word))
}

/// How many of the rows that are not null fall into each slot, and one of them. `None` if a row has no slot.
#[inline(never)]
fn tally<T: Copy>(
    stored: &[T],
    nulls: Option<&NullBuffer>,
    slots: usize,
    slot: impl Fn(T) -> usize,
) -> Option<(Vec<u64>, Vec<u32>)> {
    // Neighbouring rows count apart, lest each wait for the one before to be stored.
    let mut tallies = vec![([0u32; 3], 0u32); slots];
    let mut note = |row: usize, number: T, lane: usize| {
        let (counts, last) = tallies.get_mut(slot(number))?;
        (counts[lane], *last) = (counts[lane] + 1, row as u32);
        Some(())
    };
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => nulls.valid_indices().try_for_each(|row| note(row, stored[row], row & 1))?,
        None => {
            let (triples, rest) = stored.as_chunks();
            for (index, &[a, b, c]) in triples.iter().enumerate() {
                note(3 * index, a, 0)?;
                note(3 * index + 1, b, 1)?;
                note(3 * index + 2, c, 2)?;
            }
            (3 * triples.len()..).zip(rest).try_for_each(|(row, &number)| note(row, number, 0))?;
        }
    }
    Some(tallies.into_iter().map(|(counts, last)| (u64::from(counts.iter().sum::<u32>()), last)).unzip())
}

fn count<'a, T: ArrowNativeType, W: Word>(
    values: &'a ArrayRef,
    stored: &[T],
    word: impl Fn(T) -> W,
) -> Option<Repeats<'a>> {
    let mut patterns = Interner::with_room(TRIAL_ROWS);
    stored[..TRIAL_ROWS].iter().for_each(|&bits| _ = patterns.intern(word(bits)));
    let repeats = TRIAL_ROWS - patterns.words().len();
    let (likely, most) = (TRIAL_ROWS.pow(2) / (2 * repeats + 1), stored.len() / MIN_ROWS_PER_VALUE);
    if likely > most {
        return None;
    }
    let room = most.min(4 * likely);
    patterns.reset(room + TRIAL_ROWS);
    let (mut positions, mut counts) = (Vec::new(), Vec::new());
    let nulls = values.nulls();
    for (start, chunk) in (0..).step_by(TRIAL_ROWS).zip(stored.chunks(TRIAL_ROWS)) {
        for (row, &bits) in (start..).zip(chunk) {
            match patterns.find(word(bits)) {
                _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => {}
                Some(id) => counts[id] += 1,
                None => {
                    patterns.intern(word(bits));
                    positions.push(row as u32);
                    counts.push(1);
                }
            }
        }
        if counts.len() > room {
            return None;
        }
    }
    Some(Repeats { values, positions: positions.into(), counts })
}
