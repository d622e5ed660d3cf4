//! Parses the text of a column into the type that its [`Values`] call for.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder, StringViewBuilder,
};
use datafusion::arrow::compute::kernels::cast_utils::parse_decimal;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};

use super::date::{Moment, iso_date};
use super::notation::Notation;
use super::number::parse_float;
use super::reconcile::Normalizer;
use super::values::{Spelling, Values, parse_boolean};

pub(super) struct ScalarBuilder<'a> {
    cells: Cells,
    values: &'a Values,
    notation: Notation,
    pattern: &'static str,
}

enum Cells {
    Boolean(BooleanBuilder),
    Integer(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder, u8, i8),
    Date(Date32Builder),
    Timestamp(Int64Builder, TimeUnit),
    Text(StringViewBuilder),
    NormalizedText(StringViewBuilder, Normalizer),
}

/// One of a column's values, in the column's type.
pub(in crate::lake) fn parse_one(values: &Values, text: Option<&str>) -> Result<ScalarValue> {
    let Some(text) = text else {
        return ScalarValue::try_new_null(&values.data_type());
    };
    let mut builder = ScalarBuilder::new(values, 1);
    builder.append(text).ok_or_else(|| exec_datafusion_err!("{text} is no {}", values.data_type()))?;
    ScalarValue::try_from_array(&builder.finish(), 0)
}

impl<'a> ScalarBuilder<'a> {
    pub fn new(values: &'a Values, capacity: usize) -> Self {
        let cells = match values.data_type() {
            DataType::Boolean => Cells::Boolean(BooleanBuilder::with_capacity(capacity)),
            DataType::Int64 => Cells::Integer(Int64Builder::with_capacity(capacity)),
            DataType::Float64 => Cells::Float(Float64Builder::with_capacity(capacity)),
            decimal @ DataType::Decimal128(precision, scale) => {
                Cells::Decimal(Decimal128Builder::with_capacity(capacity).with_data_type(decimal), precision, scale)
            }
            DataType::Date32 => Cells::Date(Date32Builder::with_capacity(capacity)),
            DataType::Timestamp(unit, _) => Cells::Timestamp(Int64Builder::with_capacity(capacity), unit),
            _ if let Some(normalizer) = values.normalizer => {
                Cells::NormalizedText(StringViewBuilder::with_capacity(capacity), normalizer)
            }
            _ => Cells::Text(StringViewBuilder::with_capacity(capacity)),
        };
        let notation =
            if let Some(Spelling::Number(notation)) = values.spelling() { notation } else { Notation::Plain };
        Self { cells, values, notation, pattern: values.date_spelling().unwrap_or_default() }
    }

    /// `None` if the text is not of the column's type.
    #[inline]
    pub fn append(&mut self, text: &str) -> Option<()> {
        match &mut self.cells {
            Cells::Text(cells) if !self.values.is_null_among_text(text) => cells.append_value(text),
            Cells::Integer(cells) if let Ok(number) = text.parse() => cells.append_value(number),
            Cells::Float(cells)
                if self.notation == Notation::Plain
                    && let Some(number) = parse_float(text) =>
            {
                cells.append_value(number);
            }
            Cells::Date(cells) if let Some(date) = iso_date(text) => cells.append_value(date.to_epoch_days()),
            Cells::Timestamp(cells, TimeUnit::Microsecond) if let Some(moment) = Moment::iso(text) => {
                cells.append_value(moment.at.and_utc().timestamp_micros());
            }
            _ => return self.append_any_spelling(text),
        }
        Some(())
    }

    /// Appends an empty CSV field.
    pub fn append_empty(&mut self, is_quoted: bool) {
        match &mut self.cells {
            Cells::Text(cells) | Cells::NormalizedText(cells, _)
                if is_quoted && self.values.quoted_empty.is_string() =>
            {
                cells.append_value("");
            }
            _ => self.append_null(),
        }
    }

    fn append_any_spelling(&mut self, source: &str) -> Option<()> {
        let Ok(text) = self.values.content(source) else {
            self.append_null();
            return Some(());
        };
        let plain = || self.notation.to_plain(text).map(|number| number.text);
        match &mut self.cells {
            Cells::Text(cells) => cells.append_null(),
            Cells::NormalizedText(cells, normalizer) => {
                cells.append_value(normalizer.normalize(text).as_deref().unwrap_or(source));
            }
            Cells::Boolean(cells) => cells.append_value(parse_boolean(text)?),
            Cells::Integer(cells) => cells.append_value(plain()?.parse().ok()?),
            Cells::Float(cells) => cells.append_value(parse_float(&plain()?)?),
            Cells::Decimal(cells, precision, scale) => {
                cells.append_value(parse_decimal::<Decimal128Type>(&plain()?, *precision, *scale).ok()?);
            }
            Cells::Date(cells) => cells.append_value(Moment::parse(text, self.pattern)?.at.date().to_epoch_days()),
            Cells::Timestamp(cells, unit) => {
                let instant = Moment::parse(text, self.pattern)?.at.and_utc();
                let is_nanos = *unit == TimeUnit::Nanosecond;
                cells.append_value(if is_nanos { instant.timestamp_nanos_opt()? } else { instant.timestamp_micros() });
            }
        }
        Some(())
    }

    pub fn append_null(&mut self) {
        match &mut self.cells {
            Cells::Boolean(cells) => cells.append_null(),
            Cells::Integer(cells) | Cells::Timestamp(cells, _) => cells.append_null(),
            Cells::Float(cells) => cells.append_null(),
            Cells::Decimal(cells, ..) => cells.append_null(),
            Cells::Date(cells) => cells.append_null(),
            Cells::Text(cells) | Cells::NormalizedText(cells, _) => cells.append_null(),
        }
    }

    pub fn finish(mut self) -> ArrayRef {
        let data_type = self.values.data_type();
        match &mut self.cells {
            Cells::Boolean(cells) => Arc::new(cells.finish()),
            Cells::Integer(cells) => Arc::new(cells.finish()),
            Cells::Float(cells) => Arc::new(cells.finish()),
            Cells::Decimal(cells, ..) => Arc::new(cells.finish()),
            Cells::Date(cells) => Arc::new(cells.finish()),
            Cells::Timestamp(cells, TimeUnit::Nanosecond) => {
                Arc::new(cells.finish().reinterpret_cast::<TimestampNanosecondType>().with_data_type(data_type))
            }
            Cells::Timestamp(cells, _) => {
                Arc::new(cells.finish().reinterpret_cast::<TimestampMicrosecondType>().with_data_type(data_type))
            }
            Cells::Text(cells) | Cells::NormalizedText(cells, _) => Arc::new(cells.finish()),
        }
    }
}
