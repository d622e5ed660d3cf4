//! The least and greatest id and the sum of a range of tuples that only moves forward.
//!
//! Rising ids and exact values need only a running sum. Otherwise nothing is ever subtracted, so a large float that
//! has left the window leaves no trace in its sum.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray};

use super::tuples::Tuples;

#[derive(Clone, Copy)]
pub(super) struct Total<T> {
    pub ids: [i64; 2],
    pub sum: Option<T>,
}

impl<T: ArrowNativeTypeOp> Total<T> {
    const NONE: Self = Self { ids: [i64::MAX, i64::MIN], sum: None };

    #[inline]
    fn and(self, other: Self) -> Option<Self> {
        let sum = if let (Some(a), Some(b)) = (self.sum, other.sum) {
            Some(a.add_checked(b).ok()?)
        } else {
            self.sum.or(other.sum)
        };
        Some(Self { ids: [self.ids[0].min(other.ids[0]), self.ids[1].max(other.ids[1])], sum })
    }
}

pub(super) struct Totals<T> {
    /// How many tuples came before those that are kept.
    dropped: usize,
    ids: Vec<i64>,
    /// The sum of the values before each tuple, and of all. It is empty once `values` are needed.
    running: Vec<T>,
    values: Vec<Option<T>>,
    /// The totals of the one, two and so on tuples before the `newer` ones.
    older: Vec<Total<T>>,
    newer: Range<usize>,
    of_newer: Total<T>,
}

impl<T: ArrowNativeTypeOp> Totals<T> {
    pub fn new() -> Self {
        let (ids, running, values, older) = (Vec::new(), vec![T::ZERO], Vec::new(), Vec::new());
        Self { dropped: 0, ids, running, values, older, newer: 0..0, of_newer: Total::NONE }
    }

    pub fn add<P: ArrowPrimitiveType<Native = T>>(&mut self, tuples: &Tuples) {
        let (values, known) = (tuples.values.as_primitive::<P>(), self.ids.len());
        self.ids.extend_from_slice(tuples.ids.values());
        if let Some(mut sum) = self.running.last().copied() {
            let is_exact = values.null_count() == 0 && !P::DATA_TYPE.is_floating();
            let mut fits = is_exact && self.ids[known.saturating_sub(1)..].is_sorted();
            self.running.extend(values.values().iter().map(|&value| {
                fits &= sum.add_checked(value).is_ok();
                sum = sum.add_wrapping(value);
                sum
            }));
            if fits {
                return;
            }
            let running = std::mem::take(&mut self.running);
            self.values
                .extend(running[..=known].array_windows().map(|&[before, after]| Some(after.sub_wrapping(before))));
        }
        if values.null_count() == 0 {
            self.values.extend(values.values().iter().copied().map(Some))
        } else {
            self.values.extend(values)
        }
    }

    pub fn drop_first(&mut self, count: usize) {
        self.ids.drain(..count);
        self.running.drain(..count.min(self.running.len()));
        self.values.drain(..count.min(self.values.len()));
        self.dropped += count;
    }

    /// `None` if the sum overflows.
    #[inline]
    pub fn of(&mut self, tuples: Range<usize>) -> Option<Total<T>> {
        if tuples.is_empty() {
            return Some(Total::NONE);
        } else if self.running.is_empty() {
            return self.without_subtracting(tuples);
        }
        let [start, end] = [tuples.start, tuples.end].map(|tuple| tuple - self.dropped);
        let sum = self.running[end].sub_checked(self.running[start]).ok()?;
        Some(Total { ids: [self.ids[start], self.ids[end - 1]], sum: Some(sum) })
    }

    fn without_subtracting(&mut self, tuples: Range<usize>) -> Option<Total<T>> {
        let each = |range: Range<usize>| {
            let range = range.start - self.dropped..range.end - self.dropped;
            self.ids[range.clone()].iter().zip(&self.values[range]).map(|(&id, &sum)| Total { ids: [id; 2], sum })
        };
        if tuples.start >= self.newer.end {
            (self.newer, self.of_newer) = (tuples.start..tuples.start, Total::NONE);
        } else if tuples.start > self.newer.start {
            self.older.clear();
            each(tuples.clone())
                .rev()
                .try_fold(Total::NONE, |later, own| own.and(later).map(|total| *self.older.push_mut(total)))?;
            (self.newer, self.of_newer) = (tuples.end..tuples.end, Total::NONE);
        }
        self.of_newer = each(self.newer.end..tuples.end).try_fold(self.of_newer, Total::and)?;
        self.newer.end = tuples.end;
        (self.newer.start - tuples.start)
            .checked_sub(1)
            .map_or(Some(self.of_newer), |at| self.older[at].and(self.of_newer))
    }
}
