//! Dates and timestamps as text files spell them.

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::arrow::compute::kernels::cast_utils::string_to_time_nanoseconds;
use serde::{Deserialize, Serialize};

pub(super) const ISO: &str = "%Y-%m-%d";

/// A date, perhaps with a time of day.
pub(super) struct Moment {
    /// In UTC, if the text gave a zone.
    pub at: NaiveDateTime,
    pub has_time: bool,
    pub has_zone: bool,
    /// Of the month, as it was written.
    day: u32,
}

impl Moment {
    /// Reads a date in the `strftime` pattern, and any time that follows it.
    pub fn parse(text: &str, pattern: &str) -> Option<Self> {
        let iso = text.split_at_checked(10).filter(|_| pattern == ISO);
        let (date, rest) = iso.and_then(|(date, rest)| Some((iso_date(date)?, rest))).or_else(|| {
            // Without a year of four digits, a version number would pass for a date.
            NaiveDate::parse_and_remainder(text, pattern).ok().filter(|(date, _)| (1000..=9999).contains(&date.year()))
        })?;
        let day = date.day();
        let midnight = date.and_time(NaiveTime::MIN);
        if rest.is_empty() {
            return Some(Self { at: midnight, has_time: false, has_zone: false, day });
        }
        let clock = rest.strip_prefix(['T', ' '])?;
        let (clock, zone) = clock.split_at(clock.find(['Z', 'U', '+', '-']).unwrap_or(clock.len()));
        // Arrow would take a bare number for nanoseconds.
        let nanos = clock.contains(':').then(|| string_to_time_nanoseconds(clock.trim_end()).ok())??;
        let at = midnight + TimeDelta::nanoseconds(nanos - 1_000_000_000 * offset_seconds(zone)?);
        Some(Self { at, has_time: true, has_zone: !zone.is_empty(), day })
    }

    /// The same as [`parse`](Self::parse) for most timestamps, at a fraction of the cost.
    #[inline]
    pub fn iso(text: &str) -> Option<Self> {
        let (date, rest) = text.split_at_checked(10)?;
        let clock = rest.strip_prefix(['T', ' '])?;
        let (date, time) = (iso_date(date)?, iso_time(clock.strip_suffix('Z').unwrap_or(clock))?);
        Some(Self { at: date.and_time(time), has_time: true, has_zone: clock.ends_with('Z'), day: date.day() })
    }

    /// Whether the pattern with day and month swapped could not have read this date.
    pub fn rules_out_swap(&self, pattern: &str) -> bool {
        self.day > 12 || DateOrder::of(pattern).is_none()
    }
}

/// Which of two numbers comes first in a pattern that exists in both orders.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    pub fn of(pattern: &str) -> Option<Self> {
        match pattern.get(..5)? {
            "%d/%m" | "%d-%m" => Some(Self::DayFirst),
            "%m/%d" | "%m-%d" => Some(Self::MonthFirst),
            _ => None,
        }
    }
}

/// Several times as fast as chrono's general parser.
#[inline]
pub(super) fn iso_date(text: &str) -> Option<NaiveDate> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text.as_bytes() else {
        return None;
    };
    NaiveDate::from_ymd_opt(number([y1, y2, y3, y4])? as i32, number([m1, m2])?, number([d1, d2])?)
}

#[inline]
fn iso_time(text: &str) -> Option<NaiveTime> {
    let (&[h1, h2, b':', m1, m2, b':', s1, s2], rest) = text.as_bytes().split_first_chunk()? else {
        return None;
    };
    let nanos = match rest {
        [] => 0,
        [b'.', digits @ ..] if (1..=9).contains(&digits.len()) => {
            number(digits.iter().copied())? * 10u32.pow(9 - digits.len() as u32)
        }
        _ => return None,
    };
    NaiveTime::from_hms_nano_opt(number([h1, h2])?, number([m1, m2])?, number([s1, s2])?, nanos)
}

fn offset_seconds(zone: &str) -> Option<i64> {
    let (sign, hours, minutes) = match *zone.as_bytes() {
        [] | [b'Z'] | [b'U', b'T', b'C'] => return Some(0),
        [sign, h1, h2] => (sign, number([h1, h2])?, 0),
        [sign, h1, h2, m1, m2] | [sign, h1, h2, b':', m1, m2] => (sign, number([h1, h2])?, number([m1, m2])?),
        _ => return None,
    };
    let seconds = (hours < 24 && minutes < 60).then(|| i64::from(3600 * hours + 60 * minutes))?;
    [(b'+', seconds), (b'-', -seconds)].into_iter().find_map(|(known, seconds)| (known == sign).then_some(seconds))
}

#[inline]
fn number(digits: impl IntoIterator<Item = u8>) -> Option<u32> {
    digits.into_iter().try_fold(0, |sum, digit| Some(sum * 10 + char::from(digit).to_digit(10)?))
}
