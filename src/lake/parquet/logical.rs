//! The Parquet types whose meaning Arrow's reader does not keep.
//!
//! It gives UUIDs and enums as bytes, and a VARIANT as the struct that encodes it. It cannot decode every interval
//! and INT96 timestamp, so those are read as bytes too.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, IntervalMonthDayNanoArray, StringViewArray, make_array,
    new_empty_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalMonthDayNano, IntervalUnit};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::parquet::arrow::ARROW_SCHEMA_META_KEY;
use datafusion::parquet::basic::{ConvertedType, LogicalType, Repetition, Type as PhysicalType};
use datafusion::parquet::file::metadata::FileMetaData;
use datafusion::parquet::schema::types::Type;
use parquet_variant_compute::variant_to_json;
use uuid::Uuid;

use super::metadata::get_key_value;
use super::timestamps::decode_int96;
use crate::lake::item_of;
use crate::lake::schema::map_children;

const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

#[derive(Clone, Copy, PartialEq)]
enum Leaf {
    Ordinary,
    Uuid,
    Enum,
    /// Parquet defines the milliseconds as unsigned, but Arrow's writer also stores negative ones.
    Interval {
        is_signed: bool,
    },
    Int96,
    /// Any leaf inside a VARIANT. A required column has no NULL of its own, so writers use the variant null for it.
    Variant {
        is_required_column: bool,
    },
}

/// The leaves of one column of a file, in order.
#[derive(Clone, Default)]
pub(super) struct Meaning(Vec<Leaf>);

/// What a file's key-value metadata says about its writer.
#[derive(Clone, Copy)]
struct WriterTraits {
    is_arrow: bool,
    /// Spark 4.0 declares a VARIANT only in its own schema.
    has_unannotated_variants: bool,
}

impl Meaning {
    /// Returns one for each column.
    pub fn of_columns(metadata: &FileMetaData) -> Vec<Self> {
        let writer = WriterTraits {
            is_arrow: get_key_value(metadata, ARROW_SCHEMA_META_KEY).is_some(),
            has_unannotated_variants: get_key_value(metadata, SPARK_SCHEMA_KEY)
                .is_some_and(|schema| schema.contains(r#"ype":"variant""#)),
        };
        let of_column = |column: &Arc<Type>| {
            let is_required_column =
                is_variant(column, writer) && column.get_basic_info().repetition() == Repetition::REQUIRED;
            let mut meaning = Self::default();
            meaning.add_leaves(column, is_required_column.then_some(Leaf::Variant { is_required_column }), writer);
            meaning
        };
        metadata.schema().get_fields().iter().map(of_column).collect()
    }

    /// `variant` is the leaf of the VARIANT that `node` lies in, if any.
    fn add_leaves(&mut self, node: &Type, variant: Option<Leaf>, writer: WriterTraits) {
        if node.is_group() {
            let variant = variant.or(is_variant(node, writer).then_some(Leaf::Variant { is_required_column: false }));
            return node.get_fields().iter().for_each(|field| self.add_leaves(field, variant, writer));
        }
        self.0.push(variant.unwrap_or_else(|| match node.get_basic_info().converted_type() {
            ConvertedType::ENUM => Leaf::Enum,
            ConvertedType::INTERVAL => Leaf::Interval { is_signed: writer.is_arrow },
            _ if node.get_physical_type() == PhysicalType::INT96 => Leaf::Int96,
            _ if node.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid)
                && node.get_physical_type() == PhysicalType::FIXED_LEN_BYTE_ARRAY =>
            {
                Leaf::Uuid
            }
            _ => Leaf::Ordinary,
        }));
    }

    /// Returns whether [`restore`](Self::restore) gives another type than Arrow's reader.
    pub fn needs_restoring(&self) -> bool {
        self.0.iter().any(|leaf| leaf.get_restored_type().is_some())
    }

    pub fn restored_type(&self, stored: &DataType) -> Result<DataType> {
        Ok(self.restore(&new_empty_array(stored))?.data_type().clone())
    }

    /// `column` has its intervals as bytes, and its INT96 values as bytes or as timestamps.
    pub fn restore(&self, column: &ArrayRef) -> Result<ArrayRef> {
        match self.0.iter().all(|&leaf| leaf == Leaf::Ordinary) {
            true => Ok(Arc::clone(column)),
            false => restore_node(column, &mut self.0.as_slice()),
        }
    }
}

fn is_variant(node: &Type, writer: WriterTraits) -> bool {
    let has_bytes_field = |name: &str| {
        let is_bytes = |field: &Type| {
            field.is_primitive()
                && field.get_physical_type() == PhysicalType::BYTE_ARRAY
                && field.get_basic_info().converted_type() == ConvertedType::NONE
        };
        node.get_fields().iter().any(|field| field.name() == name && is_bytes(field))
    };
    node.is_group()
        && (matches!(node.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)))
            || (writer.has_unannotated_variants && has_bytes_field("metadata") && has_bytes_field("value")))
}

impl Leaf {
    fn get_restored_type(self) -> Option<DataType> {
        match self {
            Self::Uuid | Self::Enum | Self::Variant { .. } => Some(DataType::Utf8View),
            Self::Interval { .. } => Some(DataType::Interval(IntervalUnit::MonthDayNano)),
            Self::Ordinary | Self::Int96 => None,
        }
    }

    fn restore(self, array: &ArrayRef) -> Result<ArrayRef> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        Ok(match (self, array.as_fixed_size_binary_opt()) {
            _ if let Some(data_type) = self.get_restored_type().filter(|_| array.is_empty()) => {
                new_empty_array(&data_type)
            }
            (Self::Enum, _) => cast_with_options(array, &DataType::Utf8View, &strict)?,
            (Self::Uuid, _) => spell_uuids(&cast_with_options(array, &DataType::FixedSizeBinary(16), &strict)?),
            (Self::Interval { is_signed }, Some(bytes)) => parse_intervals(bytes, is_signed),
            (Self::Int96, Some(bytes)) => {
                decode_int96(bytes).ok_or_else(|| exec_datafusion_err!("an INT96 timestamp is out of range"))?
            }
            (Self::Variant { is_required_column }, _) => {
                let texts = variant_to_json(array)?;
                let texts = texts.iter().map(|text| text.filter(|&text| !is_required_column || text != "null"));
                Arc::new(texts.collect::<StringViewArray>())
            }
            _ => Arc::clone(array),
        })
    }
}

/// Restores `array`, and removes its leaves from the start of `leaves`.
fn restore_node(array: &ArrayRef, leaves: &mut &[Leaf]) -> Result<ArrayRef> {
    let leaf_count = count_leaves(array.data_type());
    if !array.data_type().is_nested()
        || is_variant_struct(array.data_type(), leaves.get(..leaf_count).unwrap_or_default())
    {
        let leaf = leaves.split_off(..leaf_count).and_then(<[Leaf]>::first);
        return leaf.unwrap_or(&Leaf::Ordinary).restore(array);
    }
    let (data, mut children) = (array.to_data(), Vec::new());
    let data_type = map_children(array.data_type(), |field: &FieldRef| {
        let child = restore_node(&make_array(data.child_data()[children.len()].clone()), leaves)?;
        children.push(child.to_data());
        Ok(Arc::new(Field::clone(field).with_data_type(child.data_type().clone())))
    })?;
    Ok(make_array(data.into_builder().data_type(data_type).child_data(children).build()?))
}

/// A struct around a VARIANT has no binary field `metadata`, or else that is an ordinary leaf.
fn is_variant_struct(data_type: &DataType, leaves: &[Leaf]) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    fields.find("metadata").is_some_and(|(_, field)| !field.data_type().is_nested())
        && leaves.iter().all(|leaf| matches!(leaf, Leaf::Variant { .. }))
}

fn count_leaves(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| count_leaves(field.data_type())).sum(),
        _ => item_of(data_type).map_or(1, |item| count_leaves(item.data_type())),
    }
}

fn spell_uuids(array: &ArrayRef) -> ArrayRef {
    let uuids = array.as_fixed_size_binary().iter().map(|bytes| Uuid::from_slice(bytes?).ok());
    Arc::new(uuids.map(|uuid| uuid.as_ref().map(Uuid::to_string)).collect::<StringViewArray>())
}

/// Parquet has months, days and milliseconds, each in four bytes.
fn parse_intervals(array: &FixedSizeBinaryArray, is_signed: bool) -> ArrayRef {
    let parse = |bytes: Option<&[u8]>| {
        let [months, days, milliseconds] = bytes?.as_chunks().0.as_array()?.map(i32::from_le_bytes);
        let milliseconds = if is_signed { i64::from(milliseconds) } else { i64::from(milliseconds.cast_unsigned()) };
        Some(IntervalMonthDayNano::new(months, days, milliseconds * 1_000_000))
    };
    Arc::new(array.iter().map(parse).collect::<IntervalMonthDayNanoArray>())
}
