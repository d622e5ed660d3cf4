//! Times and lengths of time as whole steps of a clock.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::arrow::util::display::FormatOptions;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};

use super::model::{Start, Unit};

/// With times and lengths within these, no sum of a few overflows.
pub(super) const MAX_TIME: i64 = 1 << 62;
const MAX_LENGTH: i64 = 1 << 59;
const SECOND: i64 = 1_000_000_000;
pub(super) const STRICT: CastOptions = CastOptions { safe: false, format_options: FormatOptions::new() };

/// A size, a slide or a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// Of tuples, of the steps of an integer time, or of seconds where all timestamps are whole ones.
    Number(i64),
    /// For timestamps.
    Duration(Duration),
}

impl FromStr for Span {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        // `humantime` would take their average lengths.
        if text
            .split(|c: char| !c.is_alphabetic())
            .any(|unit| unit == "M" || unit.starts_with("mo") || unit.starts_with('y'))
        {
            return plan_err!("'{text}' has no fixed length; give it in days, as in 30d");
        }
        let span =
            text.trim().parse().map(Self::Number).or_else(|_| humantime::parse_duration(text).map(Self::Duration));
        span.map_err(|_| {
            plan_datafusion_err!("'{text}' is neither a whole number nor a length of time such as 90s or 5min")
        })
    }
}

impl Span {
    /// So many steps of a clock.
    pub(crate) fn of_steps(steps: i64, step: Duration) -> Self {
        Self::Duration(Duration::from_nanos_u128(step.as_nanos() * steps as u128))
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Duration(duration) => {
                let (nanos, day) = (duration.as_nanos(), Duration::from_hours(24).as_nanos());
                let units = [
                    (day, "d"),
                    (day / 24, "h"),
                    (day / 1440, "min"),
                    (1_000_000_000, "s"),
                    (1_000_000, "ms"),
                    (1000, "us"),
                ];
                let (unit, name) = units.into_iter().find(|(unit, _)| nanos % unit == 0).unwrap_or((1, "ns"));
                write!(f, "{}{name}", nanos / unit)
            }
        }
    }
}

/// How the time column becomes steps.
#[derive(Clone, Debug)]
pub(super) struct Clock {
    /// `Int64` or a timestamp.
    pub data_type: DataType,
    /// So many of its units make one step.
    pub stride: i64,
}

fn nanos(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

impl Clock {
    /// `None` for a type that holds no times.
    pub fn new(column: &DataType, counts_seconds: bool) -> Option<Self> {
        let data_type = match column {
            DataType::Timestamp(..) => column.clone(),
            DataType::Date32 | DataType::Date64 => DataType::Timestamp(TimeUnit::Second, None),
            _ if column.is_numeric() || column.is_null() => DataType::Int64,
            _ => return None,
        };
        let stride = if let (DataType::Timestamp(unit, _), true) = (&data_type, counts_seconds) {
            SECOND / nanos(*unit)
        } else {
            1
        };
        Some(Self { data_type, stride })
    }

    /// The length of a step, if the times are timestamps.
    pub fn step(&self) -> Option<Duration> {
        if let DataType::Timestamp(unit, _) = self.data_type {
            Some(Duration::from_nanos((nanos(unit) * self.stride) as u64))
        } else {
            None
        }
    }

    pub fn steps(&self, name: &str, span: Span, unit: Unit) -> Result<i64> {
        let (length, step) = match (span, self.step().filter(|_| unit == Unit::Time)) {
            (Span::Number(number), step) => (i128::from(number) * step.map_or(1, |_| SECOND.into()), step),
            (Span::Duration(duration), step @ Some(_)) => (duration.as_nanos() as i128, step),
            _ => {
                return plan_err!(
                    "{name} is {span}, but must be a plain number where it counts tuples or the time is an integer"
                );
            }
        };
        match step.map_or(1, |step| step.as_nanos() as i128) {
            step if length < step => plan_err!(
                "{name} must be at least 1{}, but is {span}",
                if step > 1 { " step of the time column" } else { "" }
            ),
            step if length % step != 0 => plan_err!("{name} is {span}, which is finer than the time column"),
            step if length / step > MAX_LENGTH.into() => plan_err!("{name} is {span}, which is too long"),
            step => Ok((length / step) as i64),
        }
    }

    pub fn start(&self, text: &str) -> Result<Start> {
        let moment = cast_with_options(&StringArray::from(vec![text]), &self.data_type, &STRICT)
            .ok()
            .filter(|_| self.step().is_some());
        let start = match (text.parse(), moment) {
            (Err(_), Some(moment)) => {
                Start::At(cast(&moment, &DataType::Int64)?.as_primitive::<Int64Type>().value(0).div_euclid(self.stride))
            }
            (start, _) => start?,
        };
        if matches!(start, Start::At(time) if time.unsigned_abs() > MAX_TIME as u64 / 2) {
            plan_err!("start is {text}, which is too far out")
        } else {
            Ok(start)
        }
    }

    pub fn times(&self, mut steps: Vec<i64>) -> Result<ArrayRef> {
        steps.iter_mut().for_each(|step| *step = step.saturating_mul(self.stride));
        Ok(cast(&(Arc::new(Int64Array::from(steps)) as ArrayRef), &self.data_type)?)
    }
}
