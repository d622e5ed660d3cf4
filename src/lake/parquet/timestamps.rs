//! Lossless conversions of timestamps.
//!
//! No Arrow type holds both nanoseconds and the year 9999, so a column that has both is ISO 8601 text.

use std::sync::Arc;

use chrono::DateTime;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, Int64Array, StringViewArray, make_array,
};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use serde::{Deserialize, Serialize};

const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;
const NANOSECONDS_PER_MICROSECOND: i128 = 1_000;
const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
const NANOSECONDS_PER_DAY: i128 = 86_400 * NANOSECONDS_PER_SECOND;

/// What is known about the values of a timestamp column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct TimestampSummary {
    /// Whether some value is known not to be a whole number of microseconds.
    pub has_nanoseconds: bool,
    /// Whether some value is known to lie outside the years 1677 to 2262, the range of 64-bit nanoseconds.
    pub has_far_values: bool,
    /// Whether every value is known to lie inside that range.
    pub fits_nanoseconds: bool,
}

impl TimestampSummary {
    /// The summary of no values.
    pub const EMPTY: Self = Self { has_nanoseconds: false, has_far_values: false, fits_nanoseconds: true };

    /// Summarises one value, in nanoseconds since 1970.
    pub fn of_value(nanoseconds: i128) -> Self {
        let fits_nanoseconds = i64::try_from(nanoseconds).is_ok();
        let has_nanoseconds = nanoseconds % NANOSECONDS_PER_MICROSECOND != 0;
        Self { has_nanoseconds, has_far_values: !fits_nanoseconds, fits_nanoseconds }
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            has_nanoseconds: self.has_nanoseconds || other.has_nanoseconds,
            has_far_values: self.has_far_values || other.has_far_values,
            fits_nanoseconds: self.fits_nanoseconds && other.fits_nanoseconds,
        }
    }

    /// Returns the type that holds all the values: microseconds if possible, else nanoseconds, else text.
    pub fn choose_type(self, zone: Option<Arc<str>>) -> DataType {
        match (self.has_nanoseconds, self.has_far_values) {
            (false, _) => DataType::Timestamp(TimeUnit::Microsecond, zone),
            (true, false) => DataType::Timestamp(TimeUnit::Nanosecond, zone),
            (true, true) => DataType::Utf8View,
        }
    }
}

pub(super) fn get_nanoseconds_per_unit(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => NANOSECONDS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => NANOSECONDS_PER_MICROSECOND,
        TimeUnit::Nanosecond => 1,
    }
}

/// Returns the nanoseconds since 1970 of an INT96, whose words are the nanoseconds of the day and the Julian day.
pub(super) fn parse_int96([low, high, day]: [u32; 3]) -> i128 {
    let time_of_day = (u64::from(high) << 32 | u64::from(low)).cast_signed();
    let total = (i128::from(day.cast_signed()) - JULIAN_DAY_OF_EPOCH) * NANOSECONDS_PER_DAY + i128::from(time_of_day);
    // Spark adds the Julian epoch in 64-bit microseconds, which wraps for the latest years. This wraps it back.
    let microseconds = total.div_euclid(NANOSECONDS_PER_MICROSECOND) as i64;
    i128::from(microseconds) * NANOSECONDS_PER_MICROSECOND + total.rem_euclid(NANOSECONDS_PER_MICROSECOND)
}

/// Decodes INT96 values from their bytes, into the type that [`TimestampSummary::choose_type`] gives for them.
pub(super) fn decode_int96(array: &FixedSizeBinaryArray) -> Option<ArrayRef> {
    let parse = |bytes: Option<&[u8]>| Some(parse_int96(bytes?.as_chunks().0.as_array()?.map(u32::from_le_bytes)));
    let values: Vec<_> = array.iter().map(parse).collect();
    let summaries = values.iter().flatten().copied().map(TimestampSummary::of_value);
    build_array(
        values.iter().copied(),
        &summaries.fold(TimestampSummary::EMPTY, TimestampSummary::merge).choose_type(None),
    )
}

/// Converts timestamps in `unit` to `target`, a timestamp type or text. Returns `None` if a value would change.
///
/// The instants are kept whatever the zones are, and text is in UTC.
pub(in crate::lake) fn convert_timestamps(array: &ArrayRef, unit: TimeUnit, target: &DataType) -> Option<ArrayRef> {
    if matches!(target, DataType::Timestamp(target_unit, _) if *target_unit == unit) {
        return reinterpret(array, target);
    }
    let (integers, factor) = (reinterpret(array, &DataType::Int64)?, get_nanoseconds_per_unit(unit));
    build_array(integers.as_primitive::<Int64Type>().iter().map(|value| Some(i128::from(value?) * factor)), target)
}

fn build_array(nanoseconds: impl Iterator<Item = Option<i128>>, target: &DataType) -> Option<ArrayRef> {
    let DataType::Timestamp(unit, _) = target else {
        let texts = nanoseconds.map(|value| value.map_or(Some(None), |value| format_timestamp(value).map(Some)));
        return Some(Arc::new(texts.collect::<Option<StringViewArray>>()?));
    };
    let divisor = get_nanoseconds_per_unit(*unit);
    let to_unit = |value: i128| i64::try_from(value / divisor).ok().filter(|_| value % divisor == 0);
    let integers = nanoseconds.map(|value| value.map_or(Some(None), |value| to_unit(value).map(Some)));
    reinterpret(&integers.collect::<Option<Int64Array>>()?, target)
}

fn format_timestamp(nanoseconds: i128) -> Option<String> {
    let seconds = nanoseconds.div_euclid(NANOSECONDS_PER_SECOND).try_into().ok()?;
    let instant = DateTime::from_timestamp(seconds, nanoseconds.rem_euclid(NANOSECONDS_PER_SECOND) as u32)?;
    Some(format!("{:?}", instant.naive_utc()))
}

fn reinterpret(array: &dyn Array, data_type: &DataType) -> Option<ArrayRef> {
    array.to_data().into_builder().data_type(data_type.clone()).build().ok().map(make_array)
}
