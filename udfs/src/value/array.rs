//! Walks Arrow arrays as canonical values, with one typed loop for each array.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::BooleanArray;
use datafusion::arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::{cast, filter};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type,
    Int32Type, Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit, UInt64Type,
};
use datafusion::common::{Result, not_impl_err};

use super::Value;
use super::repeats::with_counts;
use super::spelling::{NANOS_PER_DAY, NANOS_PER_SECOND};

/// The types whose values can be equal to each other without going through text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// The type of a column that has only nulls.
    Null,
    /// True and false.
    Boolean,
    /// Integers, decimals and floats.
    Number,
    /// Dates and timestamps.
    Instant,
    /// Times of day.
    Time,
    /// Durations.
    Duration,
    /// Calendar intervals.
    Interval,
    /// Strings.
    Text,
    /// Byte strings.
    Bytes,
}

impl Family {
    /// The family of a column's [elements], unless they are structs, maps or unions.
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match element_type(data_type) {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => Self::Instant,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Duration(_) => Self::Duration,
            DataType::Interval(_) => Self::Interval,
            number if number.is_numeric() => Self::Number,
            text if text.is_string() => Self::Text,
            bytes if bytes.is_binary() => Self::Bytes,
            _ => return None,
        })
    }
}

/// How to read strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    /// As the value that they spell plainly, if any.
    Parsed,
    /// As they are, which is right when they meet only other strings.
    Verbatim,
}

/// The type of [`elements`] of a column of type `data_type`.
pub fn element_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => element_type(values),
        DataType::RunEndEncoded(_, item)
        | DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => element_type(item.data_type()),
        plain => plain,
    }
}

/// The values of a column as a plain array: encodings are undone, and a list counts as its items.
pub fn elements(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(elements_by_row::<()>(array, &[])?.0)
}

/// The [elements] of a column, each with the label of the row that it comes from.
pub(crate) fn elements_by_row<'a, T: Clone>(array: &ArrayRef, labels: &'a [T]) -> Result<(ArrayRef, Cow<'a, [T]>)> {
    match array.data_type() {
        DataType::Dictionary(_, values) => elements_by_row(&cast(array, values)?, labels),
        DataType::RunEndEncoded(_, values) => elements_by_row(&cast(array, values.data_type())?, labels),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => {
            let mut lists = cast(array, &DataType::LargeList(Arc::clone(item)))?;
            let items = |(row, label): (usize, &T)| {
                let count = if lists.is_valid(row) { lists.as_list::<i64>().value_length(row) } else { 0 };
                std::iter::repeat_n(label.clone(), count as usize)
            };
            let labels: Vec<T> = labels.iter().enumerate().flat_map(items).collect();
            // A null list may still cover items.
            if let Some(nulls) = lists.nulls() {
                lists = filter(&lists, &BooleanArray::new(nulls.inner().clone(), None))?;
            }
            let lists = lists.as_list::<i64>();
            let (start, end) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
            let (items, labels) = elements_by_row(&lists.values().slice(start, end - start), &labels)?;
            Ok((items, labels.into_owned().into()))
        }
        _ => Ok((Arc::clone(array), labels.into())),
    }
}

/// Numbers that are equal and ordered as the values are, but only among arrays of this one type.
///
/// They are quicker to read than the values, and often lie closer together.
pub(crate) fn stored_numbers(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Boolean | DataType::Date32 | DataType::Time32(_) => cast(array, &DataType::Int32)?,
        DataType::Date64 | DataType::Timestamp(..) | DataType::Time64(_) | DataType::Duration(_) => {
            Arc::new(ticks(array)?)
        }
        DataType::Float16 | DataType::Float32 => cast(array, &DataType::Float64)?,
        &DataType::Decimal128(precision, _) => {
            Arc::new(array.as_primitive::<Decimal128Type>().clone().with_precision_and_scale(precision, 0)?)
        }
        _ => Arc::clone(array),
    })
}

/// Calls `visit` with the [elements] of `array` that are not null, and how often each occurs.
///
/// A value may be visited several times; its counts then add up.
#[inline]
pub fn for_each_count(array: &ArrayRef, text: Text, mut visit: impl FnMut(Value, u64)) -> Result<()> {
    let (array, counts) = match with_counts(array)? {
        Some(counted) => counted,
        None => (elements(array)?, Vec::new()),
    };
    for_each_value(
        &array,
        text,
        #[inline(always)]
        |row, value| visit(value, counts.get(row).copied().unwrap_or(1)),
    )
}

/// Calls `visit` with the row and value of each entry that is not null. `array` holds no lists.
pub fn for_each_value(array: &ArrayRef, text: Text, mut visit: impl FnMut(usize, Value)) -> Result<()> {
    if array.null_count() == array.len() {
        return Ok(());
    }
    let array = &simplify(array)?;
    macro_rules! each {
        ($typed:expr, $item:pat => $value:expr) => {
            each_valid(
                $typed,
                #[inline(always)]
                |row, $item| visit(row, $value),
            )
        };
    }
    macro_rules! each_text {
        ($typed:expr) => {
            match text {
                Text::Parsed => each!($typed, string => Value::from_text(string.as_ref())),
                Text::Verbatim => each!($typed, string => Value::Text(string.as_ref())),
            }
        };
    }
    match array.data_type() {
        DataType::Null => {}
        DataType::Boolean => each!(array.as_boolean(), flag => Value::Boolean(flag)),
        DataType::Int32 => each!(array.as_primitive::<Int32Type>(), n => Value::Integer(n.into())),
        DataType::Int64 => each!(array.as_primitive::<Int64Type>(), n => Value::Integer(n.into())),
        DataType::UInt64 => each!(array.as_primitive::<UInt64Type>(), n => Value::Integer(n.into())),
        DataType::Float32 => each!(array.as_primitive::<Float32Type>(), x => Value::from_f32(x)),
        DataType::Float64 => each!(array.as_primitive::<Float64Type>(), x => Value::from_f64(x)),
        &DataType::Decimal32(_, scale) => {
            each!(array.as_primitive::<Decimal32Type>(), n => Value::from_decimal(n.into(), scale.into()))
        }
        &DataType::Decimal64(_, scale) => {
            each!(array.as_primitive::<Decimal64Type>(), n => Value::from_decimal(n.into(), scale.into()))
        }
        &DataType::Decimal128(_, scale) => {
            each!(array.as_primitive::<Decimal128Type>(), n => Value::from_decimal(n, scale.into()))
        }
        &DataType::Decimal256(_, scale) => {
            each!(array.as_primitive::<Decimal256Type>(), n => Value::from_wide_decimal(n, scale.into()))
        }
        DataType::Date32 => {
            each!(array.as_primitive::<Date32Type>(), days => Value::Instant(i128::from(days) * NANOS_PER_DAY))
        }
        DataType::Timestamp(unit, _) => {
            each!(&ticks(array)?, n => Value::Instant(i128::from(n) * nanos_per(*unit)))
        }
        DataType::Time64(unit) => each!(&ticks(array)?, n => Value::Time(i128::from(n) * nanos_per(*unit))),
        DataType::Duration(unit) => {
            each!(&ticks(array)?, n => Value::Span { months: 0, nanos: i128::from(n) * nanos_per(*unit) })
        }
        DataType::Interval(_) => each!(array.as_primitive::<IntervalMonthDayNanoType>(), span => Value::Span {
            months: span.months,
            nanos: i128::from(span.days) * NANOS_PER_DAY + i128::from(span.nanoseconds),
        }),
        DataType::Utf8 => each_text!(array.as_string::<i32>()),
        DataType::Utf8View => each_text!(array.as_string_view()),
        DataType::LargeUtf8 => each_text!(array.as_string::<i64>()),
        DataType::LargeBinary => each_text!(array.as_binary::<i64>()),
        other => return not_impl_err!("values of type {other} cannot be compared"),
    }
    Ok(())
}

/// Casts the rarer types, without loss, to one that has a loop of its own.
fn simplify(array: &ArrayRef) -> Result<ArrayRef> {
    let simpler = match array.data_type() {
        DataType::Dictionary(..) | DataType::RunEndEncoded(..) => return simplify(&elements(array)?),
        DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::Float16 => DataType::Float32,
        DataType::Date64 => DataType::Timestamp(TimeUnit::Millisecond, None),
        DataType::Time32(_) => DataType::Time64(TimeUnit::Microsecond),
        DataType::Interval(_) => DataType::Interval(IntervalUnit::MonthDayNano),
        bytes if bytes.is_binary() => DataType::LargeBinary,
        _ => return Ok(Arc::clone(array)),
    };
    Ok(cast(array, &simpler)?)
}

/// Each loop is a function of its own, so that it has the registers to itself.
#[inline(never)]
fn each_valid<A: ArrayAccessor>(array: A, mut visit: impl FnMut(usize, A::Item)) {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    for row in 0..array.len() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            visit(row, array.value(row));
        }
    }
}

fn ticks(array: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(array, &DataType::Int64)?.as_primitive().clone())
}

fn nanos_per(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => NANOS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}
