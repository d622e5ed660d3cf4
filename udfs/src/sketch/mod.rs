//! A fixed-size, mergeable summary of a column.
//!
//! A [`Sketch`] holds the smallest hashes of the column's values with their counts, which is a
//! uniform sample of the distinct values. Two columns sample the same values, so their overlap can
//! be estimated. Numbers and times also fill a histogram. Nothing in it depends on the order of
//! rows or of merges.

mod builder;
mod class;
pub(crate) mod functions;
mod histogram;
pub(crate) mod scalars;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::builder::SketchBuilder;
pub use self::class::{DomainClass, Kind};
pub use self::functions::{BRIEF_SKETCH, brief_sketch_udaf, gram_sketch_udaf};
use self::histogram::Histogram;
use crate::frequency::Spectrum;
use crate::value::Value;

/// How many hashes a sketch keeps. It is exact for a column with no more distinct values.
pub const CAPACITY: usize = 4096;
const BRIEF_CAPACITY: usize = CAPACITY / 4;
const COARSE_CAPACITY: usize = 100;
const MAGIC: &[u8] = b"LDSK";
const FORMAT_VERSION: u8 = 1;

/// The result of `column_sketch`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sketch {
    /// How many values there are of each [`Kind`].
    kinds: [u64; Kind::ALL.len()],
    /// The least and the greatest finite number or time.
    range: [f64; 2],
    /// The length in bytes of the shortest and the longest text.
    lengths: [u64; 2],
    /// Hashes from here on were left out.
    ceiling: u64,
    /// Each hash below the ceiling with its number of rows, in ascending order.
    sample: Vec<(u64, u64)>,
    histogram: Histogram,
}

/// What two sketches show of the distinct values that both were able to sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlap {
    /// How many of those values the first column has.
    pub left: usize,
    /// How many the second has.
    pub right: usize,
    /// How many both have.
    pub shared: usize,
}

impl Overlap {
    /// The estimated Jaccard index. It is 0 for two empty columns.
    pub fn jaccard(&self) -> f64 {
        self.shared as f64 / (self.left + self.right - self.shared).max(1) as f64
    }
}

impl Sketch {
    /// The sketch of some strings, none of which is taken for the value that it spells.
    pub fn of_texts(texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut builder = SketchBuilder::new(CAPACITY);
        texts.into_iter().for_each(|text| builder.add_value(&Value::Text(text.as_ref()), 1));
        builder.finish()
    }

    /// A much smaller sketch of the same column, which is quicker to compare and less precise.
    pub fn coarse(&self) -> Self {
        let mut builder = SketchBuilder::new(COARSE_CAPACITY).with_histogram();
        builder.add(self);
        builder.finish()
    }

    /// The [brief sketch](brief_sketch_udaf) of the rows of both.
    pub fn brief_union(&self, other: &Self) -> Self {
        let mut builder = SketchBuilder::new(BRIEF_CAPACITY);
        builder.add(self);
        builder.add(other);
        builder.finish()
    }

    /// How many values the column has that are not null.
    pub fn values(&self) -> u64 {
        self.kinds.iter().sum()
    }

    /// Whether the sketch holds every distinct value.
    pub fn is_exact(&self) -> bool {
        self.ceiling == u64::MAX
    }

    /// The [hash](Value::hash64) of each sampled value, with its number of rows.
    pub fn sample(&self) -> &[(u64, u64)] {
        &self.sample
    }

    /// The number of distinct values. Beyond [`CAPACITY`], its standard error is about 1.6%.
    pub fn distinct(&self) -> f64 {
        let sampled = self.sample.len() as f64;
        if self.is_exact() {
            return sampled;
        }
        let by_density = sampled / (self.ceiling as f64 / u64::MAX as f64);
        // Dividing the rows by the mean count is exact for a key, but blind to one value that
        // fills many rows. It is used where the two estimates agree.
        let sampled_rows: u64 = self.sample.iter().map(|&(_, rows)| rows).sum();
        let by_count = self.values() as f64 * sampled / sampled_rows as f64;
        let is_even = self.sample.iter().all(|&(_, rows)| rows <= 2 * self.sample[0].1);
        let agrees = (by_count / by_density - 1.0).abs() < 4.0 / sampled.sqrt();
        if is_even && agrees { by_count } else { by_density.min(self.values() as f64) }
    }

    /// Distinct values for each value: 1 for a key, and 0 for an empty column.
    pub fn uniqueness(&self) -> f64 {
        self.distinct() / self.values().max(1) as f64
    }

    /// The least and the greatest finite number or time, as [`Value::to_f64`] gives them.
    ///
    /// [`Value::to_f64`]: crate::value::Value::to_f64
    pub fn range(&self) -> Option<[f64; 2]> {
        (self.range[0] <= self.range[1]).then_some(self.range)
    }

    /// The length in bytes of the shortest and the longest text.
    pub fn lengths(&self) -> Option<[u64; 2]> {
        (self.lengths[0] <= self.lengths[1]).then_some(self.lengths)
    }

    /// Compares the samples of two columns.
    pub fn overlap(&self, other: &Self) -> Overlap {
        self.overlap_of_first(other, usize::MAX)
    }

    /// Compares at most so many hashes of each, as smaller sketches would.
    pub fn overlap_of_first(&self, other: &Self, hashes: usize) -> Overlap {
        let ceiling = |sketch: &Self| sketch.sample.get(hashes).map_or(sketch.ceiling, |&(hash, _)| hash);
        let ceiling = ceiling(self).min(ceiling(other));
        let [left, right] = [self, other].map(|sketch| {
            let first = &sketch.sample[..hashes.min(sketch.sample.len())];
            &first[..first.partition_point(|&(hash, _)| hash < ceiling)]
        });
        let (mut i, mut j, mut shared) = (0, 0, 0);
        while let (Some((a, _)), Some((b, _))) = (left.get(i), right.get(j)) {
            shared += usize::from(a == b);
            i += usize::from(a <= b);
            j += usize::from(b <= a);
        }
        Overlap { left: left.len(), right: right.len(), shared }
    }

    /// The counts of the values of two columns, if both sketches are [exact](Self::is_exact).
    pub fn spectrum(&self, other: &Self) -> Option<Spectrum> {
        let values = self.sample.iter().merge_join_by(&other.sample, |a, b| a.0.cmp(&b.0));
        let counts = |value: EitherOrBoth<&(u64, u64)>| value.map_any(|a| a.1, |b| b.1).or_default().into();
        (self.is_exact() && other.is_exact()).then(|| values.map(counts).collect())
    }

    /// Estimates the Kolmogorov-Smirnov statistic, if the columns have an order in common.
    ///
    /// It never exceeds the true one, and falls short by at most the share of one histogram bucket.
    pub fn ks_statistic(&self, other: &Self) -> Option<f64> {
        let (a, b) = self.kind().zip(other.kind())?;
        let is_ordered = (a.is_number() && b.is_number()) || (a == b && a != Kind::Text);
        is_ordered.then(|| self.histogram.gap(&other.histogram).statistic())?
    }

    /// The stored form: `LDSK`, a version byte, the fields in Postcard, and their XXH3 checksum.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = [MAGIC, &[FORMAT_VERSION]].concat();
        postcard::to_extend(self, &mut bytes)
            .map_err(|error| exec_datafusion_err!("cannot write a sketch: {error}"))?;
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        Ok(bytes)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let Some([version, ..]) = bytes.strip_prefix(MAGIC) else {
            return exec_err!("these bytes are not a column sketch");
        };
        if *version != FORMAT_VERSION {
            return exec_err!("this sketch has format version {version}, but only {FORMAT_VERSION} is known");
        }
        bytes
            .split_last_chunk()
            .filter(|(content, checksum)| xxh3_64(content) == u64::from_le_bytes(**checksum))
            .and_then(|(content, _)| postcard::from_bytes::<Self>(content.get(MAGIC.len() + 1..)?).ok())
            .filter(|sketch| sketch.histogram.is_sound())
            .ok_or_else(|| exec_datafusion_err!("this sketch is damaged"))
    }
}
