//! The canonical form of numbers. Common cases take a few instructions, the rest go through digits.

use datafusion::arrow::datatypes::{Decimal256Type, DecimalType, i256};

use super::Value;

/// Up to here, every whole number is a float.
pub(super) const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;
/// Every decimal of up to 15 digits is the shortest spelling of its nearest float.
const EXACT_DIGITS: u128 = 10u128.pow(15);
/// The powers of ten that are floats, so that dividing by one rounds only once.
const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];

impl Value<'_> {
    /// The number that the shortest spelling of `float` denotes.
    #[inline(always)]
    pub fn from_f64(float: f64) -> Self {
        if float.abs() <= EXACT_INTEGERS {
            let whole = float as i64;
            if whole as f64 == float { Self::Integer(whole.into()) } else { Self::Float(float) }
        } else if float.is_nan() {
            // The sign and payload of a NaN differ between platforms.
            Self::Float(f64::from_bits(0x7ff8 << 48))
        } else if let Some(integer) = huge_integer(float) {
            Self::Integer(integer)
        } else {
            Self::Float(float)
        }
    }

    /// The number that the shortest spelling of `float` denotes, which widening would not keep.
    #[inline]
    pub fn from_f32(float: f32) -> Self {
        if float.abs() <= (1 << 24) as f32 && float == float as i32 as f32 {
            return Self::Integer((float as i32).into());
        }
        let spelled = zmij::Buffer::new().format(float).parse();
        Self::from_f64(spelled.unwrap_or(float.into()))
    }

    /// The number `digits` × 10^-`scale`.
    #[inline(always)]
    pub fn from_decimal(digits: i128, scale: i32) -> Self {
        match POWERS_OF_TEN.get(scale as usize) {
            Some(_) if scale == 0 => Self::Integer(digits),
            Some(power) if digits.unsigned_abs() < EXACT_DIGITS => Self::from_f64(digits as i64 as f64 / power),
            _ => Self::from_wide_decimal(i256::from_i128(digits), scale),
        }
    }

    /// The number `digits` × 10^-`scale`.
    pub fn from_wide_decimal(digits: i256, scale: i32) -> Self {
        let number = Digits::new(digits, scale);
        if let Some(integer) = number.to_integer() {
            return Self::Integer(integer);
        }
        let Digits { digits, scale } = number;
        let float = nearest_float(digits, scale);
        if Digits::of_float(float) == Some(number) { Self::Float(float) } else { Self::Decimal { digits, scale } }
    }
}

#[cold]
fn huge_integer(float: f64) -> Option<i128> {
    Digits::of_float(float)?.to_integer()
}

/// The shortest spelling. Of two that are equally near, Rust's own takes the greater, not the even one.
pub(super) fn spell_float(float: f64) -> String {
    match Digits::of_float(float) {
        Some(Digits { digits, scale: scale @ 1..=17 }) => {
            Decimal256Type::format_decimal(digits, Decimal256Type::MAX_PRECISION, scale as i8)
        }
        _ => float.to_string(),
    }
}

pub(super) fn nearest_float(digits: i256, scale: i32) -> f64 {
    format!("{digits}e{}", -scale).parse().unwrap_or(f64::NAN)
}

/// Bytes that sort as the numbers, or the times in nanoseconds, do. Zero and infinity have none.
pub(super) fn sortable_digits(value: &Value) -> Option<Vec<u8>> {
    let Digits { digits, scale } = Digits::of(value)?;
    let spelled = digits.wrapping_abs().to_string();
    let magnitude = (spelled.len() as i32 - scale).wrapping_sub(i32::MIN).to_be_bytes();
    let bytes = [&[0x80], &magnitude[..], spelled.as_bytes(), &[0]].concat();
    Some(if digits.is_negative() { bytes.into_iter().map(|byte| !byte).collect() } else { bytes })
}

/// `digits` × 10^-`scale`, with no zero at the end of `digits`.
#[derive(Clone, Copy, PartialEq)]
struct Digits {
    digits: i256,
    scale: i32,
}

impl Digits {
    fn new(mut digits: i256, mut scale: i32) -> Self {
        let ten = i256::from_i128(10);
        if digits == i256::ZERO {
            return Self { digits, scale: 0 };
        }
        while digits % ten == i256::ZERO {
            (digits, scale) = (digits / ten, scale - 1);
        }
        Self { digits, scale }
    }

    fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Integer(n) | Value::Instant(n) | Value::Time(n) | Value::Span { months: 0, nanos: n } => {
                Some(Self::new(i256::from_i128(n), 0))
            }
            Value::Float(float) => Self::of_float(float),
            Value::Decimal { digits, scale } => Some(Self { digits, scale }),
            _ => None,
        }
    }

    fn of_float(float: f64) -> Option<Self> {
        let mut buffer = zmij::Buffer::new();
        let spelling = buffer.format(float);
        let (mantissa, exponent) = spelling.split_once('e').unwrap_or((spelling, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = i256::from_string(&[whole, fraction].concat())?;
        Some(Self::new(digits, fraction.len() as i32 - exponent.parse::<i32>().ok()?))
    }

    fn to_integer(self) -> Option<i128> {
        let zeros = u32::try_from(-self.scale).ok()?;
        self.digits.to_i128()?.checked_mul(10i128.checked_pow(zeros)?)
    }
}
