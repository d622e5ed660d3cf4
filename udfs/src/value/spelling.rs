//! The plain spelling of values, by which text can equal another kind of value.

use std::borrow::Cow;

use chrono::{DateTime, NaiveDate, NaiveTime};
use datafusion::arrow::datatypes::{Decimal256Type, DecimalType, i256};

use super::Value;

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
/// A sign, a point and the 76 digits of the widest decimal.
const LONGEST_SPELLING: usize = 78;

impl<'a> Value<'a> {
    /// The value that `text` spells plainly, or else the text itself.
    ///
    /// A plain number has no plus sign, exponent or needless zero. Plain dates and times are those
    /// of ISO 8601 in UTC, with `T` or a space between the two.
    #[inline(always)]
    pub fn from_text(text: &'a [u8]) -> Self {
        let may_spell = matches!(text, [b'0'..=b'9' | b'-', ..]) || text.len() <= "false".len();
        if may_spell { Self::spelled_by(text) } else { Self::Text(text) }
    }

    fn spelled_by(text: &'a [u8]) -> Self {
        match text {
            [b'0'..=b'9' | b'-', .., b'0'..=b'9' | b'Z'] | [b'0'..=b'9'] if text.len() <= LONGEST_SPELLING => {
                number(text)
                    .or_else(|| instant(text))
                    .or_else(|| time(text).map(Self::Time))
                    .unwrap_or(Self::Text(text))
            }
            b"true" => Self::Boolean(true),
            b"false" => Self::Boolean(false),
            b"NaN" => Self::from_f64(f64::NAN),
            b"inf" => Self::Float(f64::INFINITY),
            b"-inf" => Self::Float(f64::NEG_INFINITY),
            _ => Self::Text(text),
        }
    }

    /// The text itself, or the plain spelling of another value.
    #[inline]
    pub fn to_text(self) -> Cow<'a, [u8]> {
        if let Self::Text(text) = self { text.into() } else { self.spell().into_bytes().into() }
    }

    fn spell(self) -> String {
        let moment = |nanos: i128| {
            let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
            Some(DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)?.naive_utc())
        };
        let spelled = match self {
            Self::Boolean(flag) => Some(flag.to_string()),
            Self::Integer(integer) => Some(integer.to_string()),
            Self::Float(float) => Some(super::number::spell_float(float)),
            Self::Decimal { digits, scale } => {
                Some(Decimal256Type::format_decimal(digits, Decimal256Type::MAX_PRECISION, scale as i8))
            }
            Self::Instant(nanos) if nanos % NANOS_PER_DAY == 0 => moment(nanos).map(|at| at.date().to_string()),
            Self::Instant(nanos) => moment(nanos).map(|at| format!("{}T{}", at.date(), at.time())),
            Self::Time(nanos) => moment(nanos).map(|at| at.time().to_string()),
            Self::Span { .. } | Self::Text(_) => None,
        };
        spelled.unwrap_or_else(|| format!("{self:?}"))
    }
}

fn number(text: &[u8]) -> Option<Value<'static>> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let fraction = match rest {
        [] => rest,
        [b'.', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => fraction,
        _ => return None,
    };
    if matches!(whole, [] | [b'0', _, ..]) || matches!(rest, [.., b'0' | b'.']) || text == b"-0" {
        return None;
    }
    let scale = fraction.len() as i32;
    if whole.len() + fraction.len() <= 18 {
        let digits = whole.iter().chain(fraction).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        let sign = if text.starts_with(b"-") { -1 } else { 1 };
        return Some(Value::from_decimal((sign * digits).into(), scale));
    }
    let digits = i256::from_string(&str::from_utf8(text).ok()?.replace('.', ""))?;
    Some(Value::from_wide_decimal(digits, scale))
}

fn instant(text: &[u8]) -> Option<Value<'static>> {
    let (date, rest) = text.split_at_checked(10)?;
    if (date[4], date[7]) != (b'-', b'-') {
        return None;
    }
    let date = NaiveDate::from_ymd_opt(digits(&date[..4])? as i32, digits(&date[5..7])?, digits(&date[8..])?)?;
    let since_midnight = match rest {
        [] => 0,
        [b'T' | b' ', clock @ ..] => time(clock.strip_suffix(b"Z").unwrap_or(clock))?,
        _ => return None,
    };
    let midnight = date.and_time(NaiveTime::MIN).and_utc().timestamp();
    Some(Value::Instant(i128::from(midnight) * NANOS_PER_SECOND + since_midnight))
}

/// Nanoseconds since midnight of `HH:MM:SS`, with up to nine decimals.
fn time(text: &[u8]) -> Option<i128> {
    let (clock, rest) = text.split_at_checked(8)?;
    let (hours, minutes, seconds) = (digits(&clock[..2])?, digits(&clock[3..5])?, digits(&clock[6..])?);
    let nanos = match rest {
        [] => 0,
        [b'.', fraction @ ..] if (1..=9).contains(&fraction.len()) => {
            digits(fraction)? * 10u32.pow(9 - fraction.len() as u32)
        }
        _ => return None,
    };
    let is_valid = (clock[2], clock[5]) == (b':', b':') && hours < 24 && minutes < 60 && seconds < 60;
    is_valid.then(|| i128::from((hours * 60 + minutes) * 60 + seconds) * NANOS_PER_SECOND + i128::from(nanos))
}

fn digits(text: &[u8]) -> Option<u32> {
    text.iter().try_fold(0, |sum, &byte| Some(sum * 10 + char::from(byte).to_digit(10)?))
}
