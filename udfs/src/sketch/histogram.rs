//! The distribution of a column's numbers or times, in a bounded number of buckets.
//!
//! A bucket is a key without its low bits. Each time there are too many, all double in width, so
//! the result does not depend on the order of rows or of merges.

use hashbrown::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::ks::Gap;
use crate::value::{Value, float_order};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Histogram {
    /// How many low bits of the keys were dropped.
    shift: u8,
    /// The buckets that have values, in ascending order: the step from the one before, and the count.
    steps: Vec<(u128, u64)>,
}

impl Histogram {
    /// The buckets at a shift that is no less than the histogram's own. One may come several times.
    fn buckets(&self, shift: u8) -> impl Iterator<Item = (u128, u64)> {
        self.steps.iter().scan(0u128, move |bucket, &(step, count)| {
            *bucket = bucket.wrapping_add(step);
            Some((*bucket >> (shift - self.shift), count))
        })
    }

    pub fn is_sound(&self) -> bool {
        u32::from(self.shift) < u128::BITS
    }

    /// The widest gap at the edges of the buckets.
    pub fn gap(&self, other: &Self) -> Gap {
        let shift = self.shift.max(other.shift);
        let mut gap = Gap::new([self, other].map(|histogram| histogram.steps.iter().map(|&(_, count)| count).sum()));
        let [a, b] = [(0, self), (1, other)]
            .map(|(side, histogram)| histogram.buckets(shift).map(move |(bucket, count)| (bucket, side, count)));
        let (mut passed, mut current) = ([0; 2], 0);
        for (bucket, side, count) in a.merge(b) {
            if bucket != current {
                gap.note(passed);
            }
            passed[side] += count;
            current = bucket;
        }
        gap
    }
}

#[derive(Debug)]
pub(super) struct HistogramBuilder {
    max_buckets: usize,
    shift: u8,
    /// Grows to twice the limit between two trims.
    buckets: HashMap<u128, u64>,
}

impl HistogramBuilder {
    pub fn new(max_buckets: usize) -> Self {
        Self { max_buckets, shift: 0, buckets: HashMap::new() }
    }

    /// `number` is the float nearest to `value`.
    #[inline(always)]
    pub fn insert(&mut self, value: &Value, number: f64, count: u64) {
        // What the float leaves out of a large whole number tells it from its neighbours.
        let rest = match *value {
            Value::Integer(n) | Value::Instant(n) | Value::Time(n) | Value::Span { nanos: n, .. }
                if n.unsigned_abs() >> 53 > 0 =>
            {
                n.saturating_sub(number as i128).clamp(i64::MIN.into(), i64::MAX.into()) as i64
            }
            _ => 0,
        };
        let key = u128::from(float_order(number + 0.0)) << 64 | u128::from(rest.wrapping_sub(i64::MIN) as u64);
        *self.buckets.entry(key >> self.shift).or_default() += count;
        if self.buckets.len() > 2 * self.max_buckets {
            self.trim();
        }
    }

    pub fn merge(&mut self, other: &Histogram) {
        self.widen(other.shift.saturating_sub(self.shift));
        other.buckets(self.shift).for_each(|(bucket, count)| *self.buckets.entry(bucket).or_default() += count);
        self.trim();
    }

    pub fn finish(&mut self) -> Histogram {
        self.trim();
        let ascending = self.buckets.iter().sorted_unstable();
        let steps =
            ascending.scan(0, |last, (&bucket, &count)| Some((bucket - std::mem::replace(last, bucket), count)));
        Histogram { shift: self.shift, steps: steps.collect() }
    }

    /// Widens the buckets just enough.
    #[cold]
    fn trim(&mut self) {
        if self.buckets.len() > self.max_buckets {
            let neighbours = self.buckets.keys().sorted_unstable().tuple_windows();
            let mut bits_to_join = neighbours.map(|(a, b)| (a ^ b).ilog2() as u8 + 1).collect_vec();
            let joins = self.buckets.len() - self.max_buckets;
            self.widen(*bits_to_join.select_nth_unstable(joins - 1).1);
        }
    }

    fn widen(&mut self, bits: u8) {
        if bits > 0 {
            self.shift += bits;
            for (bucket, count) in std::mem::take(&mut self.buckets) {
                *self.buckets.entry(bucket >> bits).or_default() += count;
            }
        }
    }

    pub fn heap_size(&self) -> usize {
        self.buckets.allocation_size()
    }
}
