//! Rows as JSON.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrowPrimitiveType, AsArray, PrimitiveArray, RecordBatch, StringViewArray, StructArray,
};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{JsonArray, LineDelimited, NullableEncoder, make_encoder};
use datafusion::arrow::json::{Encoder, EncoderFactory, EncoderOptions, Writer, WriterBuilder};
use datafusion::arrow::util::display::ArrayFormatter;
use datafusion::common::Result;
use serde::Serialize;

use super::temporal::{create_formatter, has_extended_value};

/// The metadata key of a field whose strings are JSON text.
const RAW_JSON_KEY: &str = "lakediff:raw_json";

/// Returns the `Utf8View` `field`, marked so that its strings are written as the JSON values that they contain.
pub(crate) fn mark_as_raw_json(field: &Field) -> FieldRef {
    Arc::new(field.clone().with_metadata([(RAW_JSON_KEY, "true")]))
}

/// All the rows, as a [`JsonWriter`] writes them.
pub fn to_json(batches: &[RecordBatch]) -> Result<String> {
    let mut output = Vec::new();
    let mut writer = JsonWriter::new(&mut output);
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish().map(|()| String::from_utf8_lossy_owned(output))
}

/// Writes rows as one JSON array of objects that have every column in order, nulls included.
///
/// JSON has no number for them, so NaN and the infinities are the strings `"NaN"`, `"Infinity"`
/// and `"-Infinity"`.
pub struct JsonWriter<W: Write>(Writer<W, JsonArray>);

impl<W: Write> JsonWriter<W> {
    /// Nothing is written before the first row.
    pub fn new(output: W) -> Self {
        Self(builder().build(output))
    }

    /// Adds the rows of `batch`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(batch)?)
    }

    /// Ends the array and the line.
    pub fn finish(mut self) -> Result<()> {
        self.0.finish()?;
        let mut output = self.0.into_inner();
        writeln!(output)?;
        Ok(output.flush()?)
    }
}

fn builder() -> WriterBuilder {
    WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Encoders))
}

/// Each row as one line of JSON, whether it is null or not.
pub(crate) fn json_objects(rows: &StructArray) -> Result<Vec<String>> {
    let mut writer = builder().build::<_, LineDelimited>(Vec::new());
    writer.write(
        &StructArray::try_new_with_length(rows.fields().clone(), rows.columns().to_vec(), None, rows.len())?.into(),
    )?;
    Ok(String::from_utf8_lossy(&writer.into_inner()).lines().map(str::to_owned).collect())
}

/// Arrow would write an infinite divergence as null, which means that there was nothing to compare,
/// would refuse a map whose keys are not text, and would write an error message for a date beyond its range.
#[derive(Debug)]
struct Encoders;

impl EncoderFactory for Encoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Float32 => Box::new(FloatEncoder(array.as_primitive::<Float32Type>())),
            DataType::Float64 => Box::new(FloatEncoder(array.as_primitive::<Float64Type>())),
            DataType::Map(..) if !array.as_map().key_type().is_string() => {
                let maps = array.as_map();
                let keys = create_formatter(maps.keys(), "")?;
                Box::new(MapEncoder {
                    offsets: maps.offsets(),
                    keys,
                    values: make_encoder(field, maps.values(), options)?,
                })
            }
            DataType::Utf8View if field.metadata().contains_key(RAW_JSON_KEY) => {
                Box::new(RawJsonEncoder(array.as_string_view()))
            }
            data_type if data_type.is_temporal() && has_extended_value(array)? => {
                Box::new(TemporalEncoder(create_formatter(array, "")?))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

struct FloatEncoder<'a, T: ArrowPrimitiveType>(&'a PrimitiveArray<T>);

impl<T: ArrowPrimitiveType<Native: Serialize + Into<f64>>> Encoder for FloatEncoder<'_, T> {
    fn encode(&mut self, row: usize, output: &mut Vec<u8>) {
        let value = self.0.value(row);
        match value.into() {
            f64::INFINITY => output.extend(b"\"Infinity\""),
            f64::NEG_INFINITY => output.extend(b"\"-Infinity\""),
            float if float.is_nan() => output.extend(b"\"NaN\""),
            // Writing a number to memory cannot fail.
            _ => drop(serde_json::to_writer(output, &value)),
        }
    }
}

struct RawJsonEncoder<'a>(&'a StringViewArray);

impl Encoder for RawJsonEncoder<'_> {
    fn encode(&mut self, row: usize, output: &mut Vec<u8>) {
        output.extend(self.0.value(row).bytes());
    }
}

struct TemporalEncoder<'a>(ArrayFormatter<'a>);

impl Encoder for TemporalEncoder<'_> {
    fn encode(&mut self, row: usize, output: &mut Vec<u8>) {
        output.extend(format!("\"{}\"", self.0.value(row)).bytes());
    }
}

struct MapEncoder<'a> {
    offsets: &'a [i32],
    keys: ArrayFormatter<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for MapEncoder<'_> {
    fn encode(&mut self, row: usize, output: &mut Vec<u8>) {
        output.push(b'{');
        for (position, entry) in (self.offsets[row] as usize..self.offsets[row + 1] as usize).enumerate() {
            let key = serde_json::Value::from(self.keys.value(entry).to_string());
            output.extend(format!("{}{key}:", if position == 0 { "" } else { "," }).bytes());
            if self.values.is_null(entry) { output.extend(b"null") } else { self.values.encode(entry, output) }
        }
        output.push(b'}');
    }
}
