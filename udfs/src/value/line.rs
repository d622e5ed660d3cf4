//! Gives most of the values of two columns a 64-bit key that loses nothing and keeps their order.

use datafusion::arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::number::{EXACT_INTEGERS, sortable_digits};
use super::{Family, Value, element_type};

const SIGN: u64 = 1 << 63;

/// The kind of value that gets a 64-bit key. It is picked from the types of the two columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Line {
    /// Whole numbers.
    Integers,
    /// The numbers that a float can stand for.
    Floats,
    /// Dates and timestamps.
    Instants,
    /// Times of day.
    Times,
    /// Durations.
    Spans,
    /// Text of up to seven bytes, in no useful order.
    ShortTexts,
}

/// What stands for a value. Equal values have equal keys on one [`Line`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    OnLine(u64),
    Hash(u128),
}

impl Line {
    /// The line that suits columns of these types.
    pub fn of(a: &DataType, b: &DataType) -> Self {
        let [a, b] = [a, b].map(|column| match (Family::of(column), element_type(column)) {
            (Some(Family::Number), DataType::Decimal128(_, 0)) => Self::Integers,
            (Some(Family::Number), number) if !number.is_integer() => Self::Floats,
            (Some(Family::Number | Family::Boolean), _) => Self::Integers,
            (Some(Family::Instant), _) => Self::Instants,
            (Some(Family::Time), _) => Self::Times,
            (Some(Family::Duration | Family::Interval), _) => Self::Spans,
            _ => Self::ShortTexts,
        });
        if a == Self::ShortTexts || b == Self::Floats { b } else { a }
    }

    #[inline(always)]
    pub(crate) fn key(self, value: &Value) -> Key {
        match self.place(value) {
            Some(place) => Key::OnLine(place),
            None => Key::Hash(value.hash128()),
        }
    }

    #[inline(always)]
    pub(crate) fn place(self, value: &Value) -> Option<u64> {
        match (self, *value) {
            (Self::Integers, Value::Integer(n))
            | (Self::Instants, Value::Instant(n))
            | (Self::Times, Value::Time(n))
            | (Self::Spans, Value::Span { months: 0, nanos: n }) => Some(i64::try_from(n).ok()? as u64 ^ SIGN),
            (Self::Floats, Value::Float(float)) => Some(float_order(float)),
            (Self::Floats, Value::Integer(n)) if n.unsigned_abs() <= EXACT_INTEGERS as u128 => {
                Some(float_order(n as i64 as f64))
            }
            (Self::ShortTexts, Value::Text(text)) if text.len() < 8 => {
                Some(text.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)))
            }
            _ => None,
        }
    }

    /// The place nearest to a number or time that has none of its own, whether the value lies
    /// above that place, and bytes that order it among others like it.
    #[cold]
    pub(crate) fn beside(self, value: Value) -> Option<(u64, bool, Vec<u8>)> {
        let (float, digits) = (value.to_f64()?, sortable_digits(&value)?);
        Some(match self {
            Self::Floats => {
                (float_order(float), Some(&digits) >= sortable_digits(&Value::Float(float)).as_ref(), digits)
            }
            _ if float < 0.0 => (u64::MIN, false, digits),
            _ => (u64::MAX, true, digits),
        })
    }

    /// Bytes that sort as the numbers or times do. NaN and text have none.
    pub fn sort_key(self, value: &Value) -> Option<Vec<u8>> {
        let (place, position, digits) = match self.place(value) {
            _ if value.is_nan() => return None,
            Some(place) => (place, 1, Vec::new()),
            None => self.beside(*value).map(|(place, is_above, digits)| (place, 2 * u8::from(is_above), digits))?,
        };
        Some([&place.to_be_bytes()[..], &[position], &digits].concat())
    }
}

impl Value<'_> {
    #[inline(always)]
    pub(crate) fn is_nan(&self) -> bool {
        matches!(self, Self::Float(float) if float.is_nan())
    }
}

/// A word that sorts as the float does.
#[inline]
pub(crate) fn float_order(float: f64) -> u64 {
    let bits = float.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | SIGN)
}
