//! The precision that a number in plain notation needs.

use std::borrow::Cow;

use itertools::Itertools;
use lakediff_udfs::value::Value;
use serde::{Deserialize, Serialize};

/// Every decimal of so few digits is the shortest spelling of a float.
const FLOAT_DIGITS: usize = 15;
/// No program prints a float to more.
const MAX_PLACES: usize = 64;

/// What a type must offer to hold some numbers without loss.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Demands {
    pub whole_digits: u32,
    pub scale: u32,
    pub beyond_integer: bool,
    /// Some number is not the shortest spelling of a float.
    pub beyond_float: bool,
    /// Nor is it a float that was printed to more places than it needs.
    pub beyond_long_float: bool,
    /// An exponent, a NaN or an infinity shows that the writer held floats.
    pub is_float: bool,
}

impl Demands {
    /// The same as [`of`](Self::of) for most numbers, at a fraction of the cost.
    #[inline]
    pub fn of_short(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let scale = match &digits[whole..] {
            [] => 0,
            [b'.', fraction @ ..] if !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) => fraction.len(),
            _ => return None,
        };
        let is_usual = whole + scale <= FLOAT_DIGITS && (whole == 1 || (whole > 1 && digits[0] != b'0'));
        is_usual.then(|| Self { whole_digits: whole as u32, scale: scale as u32, ..Self::default() })
    }

    /// `None` for all but a number in plain notation. A leading zero or plus makes it a code.
    pub fn of(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
        let (whole, rest) = unsigned.split_at(digits(unsigned));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), |rest| rest.split_at(digits(rest)));
        if (whole.len() > 1 && whole.starts_with('0')) || unsigned.ends_with('.') || unsigned.starts_with('+') {
            return None;
        }
        let (length, is_float) = (whole.len() + fraction.len(), !rest.is_empty());
        if !is_float && length == 0 {
            return None;
        }
        let digits = || whole.bytes().chain(fraction.bytes());
        let mut demands = Self { is_float, ..Self::default() };
        if is_float || length > FLOAT_DIGITS {
            let float = parse_float(text)?.abs();
            let is_in_range = float.is_normal() || digits().all(|digit| digit == b'0');
            demands.beyond_float = (length > FLOAT_DIGITS || !is_in_range) && {
                let mut buffer = zmij::Buffer::new();
                let shortest = buffer.format(float);
                shortest != unsigned && !has_digits(shortest, digits())
            };
            demands.beyond_long_float = demands.beyond_float && {
                let places = digits().skip_while(|&digit| digit == b'0').count().clamp(1, MAX_PLACES) - 1;
                !has_digits(&format!("{float:.places$e}"), digits())
            };
        }
        if !is_float {
            (demands.whole_digits, demands.scale) = (whole.len() as u32, fraction.len() as u32);
            demands.beyond_integer = whole.len() > 18 && text.parse::<i64>().is_err();
        }
        Some(demands)
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.beyond_integer |= other.beyond_integer;
        self.beyond_float |= other.beyond_float;
        self.beyond_long_float |= other.beyond_long_float;
        self.is_float |= other.is_float;
    }
}

#[inline]
pub(super) fn parse_float(text: &str) -> Option<f64> {
    fast_float2::parse(text).ok()
}

/// Returns the shortest spelling without an exponent of a number in plain notation, or else `text`.
pub(super) fn shorten_number(text: &str) -> Cow<'_, str> {
    if text.contains(['e', 'E']) {
        let float = parse_float(text).filter(|_| Demands::of(text).is_some_and(|demands| !demands.beyond_long_float));
        let spell = |float| String::from_utf8_lossy(&Value::from_f64(float).to_text()).into_owned().into();
        return float.map_or(text.into(), spell);
    }
    let short = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    match short.strip_prefix('-').unwrap_or(short) {
        "" | "0" => "0".into(),
        unsigned if unsigned.starts_with('.') => short.replace('.', "0.").into(),
        _ => short.into(),
    }
}

/// Whether a printed float has these digits, apart from zeros at either end.
fn has_digits(printed: &str, digits: impl Iterator<Item = u8>) -> bool {
    let mantissa = printed.bytes().take_while(|&byte| byte != b'e').filter(|&byte| byte != b'.');
    let is_zero = |digit: &u8| *digit == b'0';
    mantissa.skip_while(is_zero).zip_longest(digits.skip_while(is_zero)).all(|pair| {
        let (left, right) = pair.or(b'0', b'0');
        left == right
    })
}
