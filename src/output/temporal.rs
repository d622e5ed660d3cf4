//! Formats the dates, times and durations that Arrow cannot.
//!
//! Arrow formats them through chrono, whose years end at ±262,142, and writes an error message in place of any other
//! value. DuckDB stores `infinity` as such a date, and PostgreSQL has the time `24:00:00`.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate, NaiveTime, TimeDelta};
use datafusion::arrow::array::{Array, AsArray, Int64Array, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};

const SECONDS_PER_DAY: i64 = 86_400;
/// The Gregorian calendar repeats every 400 years.
const DAYS_PER_400_YEARS: i64 = 146_097;
/// Arrow can format a date up to this many days from 1970, in any time zone.
const MAX_ARROW_DAYS: u64 = 95_000_000;

/// The options with which all values are formatted. They write a null as an empty string.
pub(super) const FORMAT_OPTIONS: FormatOptions =
    FormatOptions::new().with_formatter_factory(Some(&ExtendedRangeFactory));

/// Returns a formatter for `array`. Unlike [`ArrayFormatter::try_new`], it applies the factory of [`FORMAT_OPTIONS`]
/// to `array` itself as well as to its children.
pub(crate) fn create_formatter<'a>(array: &'a dyn Array, null: &'a str) -> Result<ArrayFormatter<'a>, ArrowError> {
    let options = FORMAT_OPTIONS.with_null(null);
    let formatter = ExtendedRangeFactory.create_array_formatter(array, &options, None)?;
    formatter.map_or_else(|| ArrayFormatter::try_new(array, &options), Ok)
}

/// Whether `array` or one of its children has a value that Arrow cannot format.
pub(super) fn has_extended_value(array: &dyn Array) -> Result<bool, ArrowError> {
    if ExtendedValues::try_new(array)?.is_some() {
        return Ok(true);
    }
    let children = array.to_data().child_data().to_vec();
    children.into_iter().try_fold(false, |has_any, child| Ok(has_any || has_extended_value(&make_array(child))?))
}

/// A temporal array that has a value which Arrow cannot format.
struct ExtendedValues {
    data_type: DataType,
    ticks: Int64Array,
}

impl ExtendedValues {
    /// Returns `None` if Arrow can format all values of `array`.
    fn try_new(array: &dyn Array) -> Result<Option<Self>, ArrowError> {
        let data_type = array.as_any_dictionary_opt().map_or(array.data_type(), |array| array.values().data_type());
        if !data_type.is_temporal() || matches!(data_type, DataType::Interval(_)) {
            return Ok(None);
        }
        let mut ticks = cast(array, data_type)?;
        if matches!(data_type, DataType::Time32(_)) {
            ticks = cast(&ticks, &DataType::Int32)?;
        }
        let ticks = cast(&ticks, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
        let values = Self { data_type: data_type.clone(), ticks };
        let has_extended = values.ticks.iter().flatten().any(|ticks| values.is_extended(ticks));
        Ok(has_extended.then_some(values))
    }

    /// Returns the whole seconds and the nanoseconds in `ticks`.
    fn split_seconds(&self, ticks: i64) -> (i64, i64) {
        use DataType::{Date32, Duration, Time32, Time64, Timestamp};
        let unit = match self.data_type {
            Date32 => return (ticks * SECONDS_PER_DAY, 0),
            Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => unit,
            _ => TimeUnit::Millisecond,
        };
        let split = |per_second: i64| {
            (ticks.div_euclid(per_second), ticks.rem_euclid(per_second) * (1_000_000_000 / per_second))
        };
        match unit {
            TimeUnit::Second => (ticks, 0),
            TimeUnit::Millisecond => split(1_000),
            TimeUnit::Microsecond => split(1_000_000),
            TimeUnit::Nanosecond => split(1_000_000_000),
        }
    }

    fn is_extended(&self, ticks: i64) -> bool {
        let (seconds, nanoseconds) = self.split_seconds(ticks);
        match self.data_type {
            DataType::Time32(_) | DataType::Time64(_) => !(0..SECONDS_PER_DAY).contains(&seconds),
            DataType::Duration(_) => TimeDelta::new(seconds, nanoseconds as u32).is_none(),
            _ => seconds.unsigned_abs() > MAX_ARROW_DAYS * SECONDS_PER_DAY as u64,
        }
    }

    /// Writes `ticks` in ISO 8601, with an expanded year. A timestamp that has a time zone is written in UTC.
    fn write_value(&self, ticks: i64, output: &mut dyn Write) -> FormatResult {
        if let DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) = self.data_type {
            let sign = if ticks < 0 { "-" } else { "" };
            let (seconds, nanoseconds) = self.split_seconds(ticks);
            let magnitude = (i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds)).unsigned_abs();
            let (seconds, fraction) = (magnitude / 1_000_000_000, format_fraction((magnitude % 1_000_000_000) as i64));
            return Ok(match self.data_type {
                DataType::Duration(_) => write!(output, "{sign}PT{seconds}{fraction}S"),
                _ => {
                    write!(output, "{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
                }
            }?);
        }
        let (seconds, nanoseconds) = self.split_seconds(ticks);
        let days = seconds.div_euclid(SECONDS_PER_DAY);
        let date = NaiveDate::default() + TimeDelta::days(days.rem_euclid(DAYS_PER_400_YEARS));
        let year = i64::from(date.year()) + 400 * days.div_euclid(DAYS_PER_400_YEARS);
        write!(output, "{year:+}-{:02}-{:02}", date.month(), date.day())?;
        if self.data_type != DataType::Date32 {
            let time = NaiveTime::MIN + TimeDelta::seconds(seconds.rem_euclid(SECONDS_PER_DAY));
            let zone = if matches!(self.data_type, DataType::Timestamp(_, Some(_))) { "Z" } else { "" };
            write!(output, "T{time}{}{zone}", format_fraction(nanoseconds))?;
        }
        Ok(())
    }
}

/// Returns the fraction of a second with 0, 3, 6 or 9 digits, as Arrow does.
fn format_fraction(nanoseconds: i64) -> String {
    (NaiveTime::MIN + TimeDelta::nanoseconds(nanoseconds)).format("%.f").to_string()
}

struct ExtendedFormatter<'a> {
    values: ExtendedValues,
    default: ArrayFormatter<'a>,
}

impl DisplayIndex for ExtendedFormatter<'_> {
    fn write(&self, index: usize, output: &mut dyn Write) -> FormatResult {
        let ticks = self.values.ticks.value(index);
        match self.values.ticks.is_valid(index) && self.values.is_extended(ticks) {
            true => self.values.write_value(ticks, output),
            false => Ok(self.default.value(index).write(output)?),
        }
    }
}

#[derive(Debug)]
struct ExtendedRangeFactory;

impl ArrayFormatterFactory for ExtendedRangeFactory {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        options: &FormatOptions<'a>,
        _field: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let Some(values) = ExtendedValues::try_new(array)? else {
            return Ok(None);
        };
        let formatter = ExtendedFormatter { values, default: ArrayFormatter::try_new(array, options)? };
        Ok(Some(ArrayFormatter::new(Box::new(formatter), options.safe())))
    }
}
