//! What makes two values equal.
//!
//! Every Arrow value has one canonical [`Value`], whatever type and encoding it is stored in:
//!
//! - Numbers compare by value. A float stands for its shortest decimal spelling, so `0.1` equals
//!   the decimal `0.10`, while 2^53 + 1 equals no float. The two zeros are equal, and so are NaNs.
//! - Text equals another kind of value only when it is that value's plain spelling: `'42'` is 42,
//!   `'042'` is not.
//! - Timestamps compare as instants. A date is the instant of its midnight.

mod array;
mod line;
mod number;
mod repeats;
mod spelling;

use datafusion::arrow::datatypes::i256;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128, xxh3_128_with_seed};

pub use array::{Family, Text, element_type, elements, for_each_count, for_each_value};
pub(crate) use array::{elements_by_row, stored_numbers};
pub use line::Line;
pub(crate) use line::{Key, float_order};
pub(crate) use repeats::with_counts;

/// A value in canonical form: equal values have the same variant and the same fields.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i128),
    /// Any other number that is the shortest spelling of a float.
    Float(f64),
    /// Any other number, `digits` × 10^-`scale`, where `digits` does not end in zero.
    Decimal {
        /// The significant digits.
        digits: i256,
        /// How many of them stand after the point.
        scale: i32,
    },
    /// Nanoseconds since the Unix epoch.
    Instant(i128),
    /// Nanoseconds since midnight.
    Time(i128),
    /// A length of time. Months stand apart, as they have no fixed length.
    Span {
        /// Whole months.
        months: i32,
        /// All the rest.
        nanos: i128,
    },
    /// Text or bytes that spell no other value.
    Text(&'a [u8]),
}

// These are always inlined so that a value can stay in registers. Going through memory, it makes
// each row wait for the cache miss of the row before.
impl Value<'_> {
    /// A 64-bit hash that is the same in every process and on every platform.
    #[inline(always)]
    pub fn hash64(&self) -> u64 {
        match self.identity() {
            Identity::Word { tag, word } => {
                let high = ((word >> 64) as u64).wrapping_mul(GOLDEN_RATIO);
                mix((word as u64) ^ high ^ tag.wrapping_mul(TAG_SPREAD))
            }
            Identity::Wide { tag, bytes } => xxh3_64_with_seed(&bytes, tag),
            Identity::Text(bytes) => xxh3_64(bytes),
        }
    }

    /// A hash so wide that it can stand in for the value.
    #[inline(always)]
    pub fn hash128(&self) -> u128 {
        match self.identity() {
            Identity::Word { tag, word } => xxh3_128_with_seed(&word.to_le_bytes(), tag),
            Identity::Wide { tag, bytes } => xxh3_128_with_seed(&bytes, tag),
            Identity::Text(bytes) => xxh3_128(bytes),
        }
    }

    /// Two words that can stand in for the value, of which the first is evenly spread.
    ///
    /// For numbers and times this is quicker than [`hash128`](Self::hash128), and loses nothing.
    #[inline(always)]
    pub fn fingerprint(&self) -> [u64; 2] {
        match self.identity() {
            Identity::Word { tag, word } => [self.hash64(), (word >> 64) as u64 ^ tag.wrapping_mul(TAG_SPREAD)],
            _ => {
                let hash = self.hash128();
                [hash as u64, (hash >> 64) as u64]
            }
        }
    }

    /// The nearest float to a number, or to a time in nanoseconds.
    #[inline(always)]
    pub fn to_f64(&self) -> Option<f64> {
        match *self {
            Self::Integer(n) | Self::Instant(n) | Self::Time(n) => Some(nearest_float(n)),
            Self::Span { months: 0, nanos } => Some(nearest_float(nanos)),
            Self::Float(float) => Some(float),
            Self::Decimal { digits, scale } => Some(number::nearest_float(digits, scale)),
            Self::Boolean(_) | Self::Span { .. } | Self::Text(_) => None,
        }
    }

    /// The tags are part of the format of stored sketches.
    #[inline(always)]
    fn identity(&self) -> Identity<'_> {
        let word = |tag, word| Identity::Word { tag, word };
        match *self {
            Self::Boolean(flag) => word(1, flag.into()),
            Self::Integer(integer) => word(2, integer),
            Self::Float(float) => word(3, float.to_bits().into()),
            Self::Instant(nanos) => word(4, nanos),
            Self::Time(nanos) => word(5, nanos),
            Self::Span { months, nanos } => word(6 | u64::from(months as u32) << 32, nanos),
            Self::Decimal { digits, scale } => {
                Identity::Wide { tag: 7 | u64::from(scale as u32) << 32, bytes: digits.to_le_bytes() }
            }
            Self::Text(bytes) => Identity::Text(bytes),
        }
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

/// The bits that tell a value from all others.
#[derive(PartialEq)]
enum Identity<'a> {
    Word { tag: u64, word: i128 },
    Wide { tag: u64, bytes: [u8; 32] },
    Text(&'a [u8]),
}

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
const TAG_SPREAD: u64 = 0xd6e8_feb8_6659_fd93;

/// Scrambles a word one-to-one, with the finaliser of SplitMix64.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// Converting 64 bits is one instruction; converting 128 is a library call.
#[inline(always)]
fn nearest_float(integer: i128) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(integer: i128) -> f64 {
        integer as f64
    }
    i64::try_from(integer).map_or_else(|_| wide(integer), |narrow| narrow as f64)
}
