//! Tells codes that look like numbers, such as `12E3` and `1.10`, from quantities.

use serde::{Deserialize, Serialize};

use crate::names::words;

/// A column whose name ends in one of these words holds codes.
const CODE_WORDS: [&str; 12] =
    ["chapter", "clause", "code", "icd", "id", "release", "rev", "revision", "section", "sku", "ver", "version"];
/// Dotted codes have at most this many digits on either side of the dot.
const MAX_PART_DIGITS: usize = 3;

/// What the numbers of a column show about whether their spelling matters. Merging is order-independent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct CodeEvidence {
    /// An exponent with neither a sign nor a decimal point, as in `12E3`.
    has_bare_exponent: bool,
    has_fraction: bool,
    /// A value that no dotted code has: a negative or long one, `2.05` or `1e-05`.
    has_quantity: bool,
    /// A fraction such as that of `1.10`, which a number would lose the end of.
    has_trailing_zero: bool,
    /// Hash sets of the values with one decimal place: those spelled like `1.1`, and those spelled like `1.10`.
    short_values: u128,
    padded_values: u128,
    pub has_code_name: bool,
}

impl CodeEvidence {
    /// Records a number in plain notation that has `scale` digits after its decimal point, and no exponent.
    #[inline(always)]
    pub fn observe_decimal(&mut self, text: &str, scale: usize) {
        let (whole, fraction) = text.as_bytes().split_at(text.len() - scale);
        self.has_fraction = true;
        self.has_trailing_zero |= fraction.ends_with(b"0") && fraction.iter().any(|&digit| digit != b'0');
        if !self.has_quantity {
            self.observe_parts(&whole[..whole.len() - 1], fraction);
        }
    }

    fn observe_parts(&mut self, whole: &[u8], fraction: &[u8]) {
        let is_zero = |digits: &[u8]| digits.iter().all(|&digit| digit == b'0');
        self.has_quantity = whole.starts_with(b"-")
            || whole.len().max(fraction.len()) > MAX_PART_DIGITS
            || (fraction[0] == b'0' && !is_zero(fraction));
        if !self.has_quantity && is_zero(&fraction[1..]) {
            let tenths = whole.iter().chain(&fraction[..1]).fold(0, |sum, digit| 10 * sum + u32::from(digit - b'0'));
            let values = if fraction.len() == 1 { &mut self.short_values } else { &mut self.padded_values };
            *values |= 1 << (tenths % u128::BITS);
        }
    }

    /// Records a number that has an exponent, or a NaN or an infinity.
    pub fn observe_float(&mut self, text: &str) {
        if is_bare_exponent(text) {
            self.has_bare_exponent = true;
        } else {
            (self.has_fraction, self.has_quantity) = (true, true);
        }
    }

    pub fn observe_name(&mut self, column_name: &str) {
        let words = words(column_name);
        let last_word = words.iter().rfind(|word| !["no", "nr", "num", "number"].contains(&word.as_str()));
        self.has_code_name = last_word.is_some_and(|word| CODE_WORDS.contains(&word.as_str()));
    }

    pub fn merge(&mut self, other: Self) {
        self.has_bare_exponent |= other.has_bare_exponent;
        self.has_fraction |= other.has_fraction;
        self.has_quantity |= other.has_quantity;
        self.has_trailing_zero |= other.has_trailing_zero;
        self.short_values |= other.short_values;
        self.padded_values |= other.padded_values;
    }

    /// Whether reading the column as numbers could make two codes equal.
    pub fn is_code(self) -> bool {
        let has_two_spellings = !self.has_quantity && self.short_values & self.padded_values != 0;
        has_two_spellings
            || (self.has_bare_exponent && !self.has_fraction)
            || (self.has_code_name && (self.has_trailing_zero || self.has_bare_exponent))
    }

    /// Whether two versions of a column have two spellings of one number, unless each has one format throughout.
    pub fn is_code_with(mut self, other: Self) -> bool {
        let mixes_formats = |own: Self| own.has_trailing_zero && own.short_values != 0;
        let is_relevant = mixes_formats(self) || mixes_formats(other);
        self.merge(other);
        is_relevant && self.is_code()
    }
}

/// Whether `text` is digits, an `e` and digits. No program writes a column of floats only in that form.
pub(super) fn is_bare_exponent(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(['e', 'E']).is_some_and(|(mantissa, exponent)| is_digits(mantissa) && is_digits(exponent))
}
