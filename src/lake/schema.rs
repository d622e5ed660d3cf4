//! Merges the schemas of the Parquet files of one table.

use std::cell::LazyCell;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::binary::comparison_coercion;
use indexmap::IndexMap;
use itertools::Itertools;
use lakediff_udfs::value::Family;

use super::parquet::convert_timestamps;
use super::{FieldPath, Step, item_of};

/// The type of a leaf, less what says only how it is laid out in memory.
pub(crate) fn without_encoding(leaf: &DataType) -> DataType {
    match leaf {
        DataType::Dictionary(_, values) => without_encoding(values),
        DataType::RunEndEncoded(_, values) => without_encoding(values.data_type()),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Date64 => DataType::Date32,
        &DataType::Decimal32(precision, scale) | &DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(precision, scale)
        }
        other => other.clone(),
    }
}

/// Returns `data_type` with each of its child fields replaced by the result of `replace`, in order.
pub(super) fn map_children(
    data_type: &DataType,
    mut replace: impl FnMut(&FieldRef) -> Result<FieldRef>,
) -> Result<DataType> {
    Ok(match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(replace).try_collect()?),
        DataType::List(item) => DataType::List(replace(item)?),
        DataType::LargeList(item) => DataType::LargeList(replace(item)?),
        DataType::ListView(item) => DataType::ListView(replace(item)?),
        DataType::LargeListView(item) => DataType::LargeListView(replace(item)?),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(replace(item)?, *size),
        DataType::Map(entry, is_sorted) => DataType::Map(replace(entry)?, *is_sorted),
        leaf => leaf.clone(),
    })
}

/// Returns `data_type`, the type at `path`, with each leaf replaced for which `replace` returns a type.
pub(super) fn replace_leaf_types(
    path: &FieldPath,
    data_type: &DataType,
    replace: &mut dyn FnMut(&FieldPath, &DataType) -> Option<DataType>,
) -> Result<DataType> {
    if !data_type.is_nested() {
        return Ok(replace(path, data_type).unwrap_or_else(|| data_type.clone()));
    }
    map_children(data_type, |child| {
        let step = if item_of(data_type).is_some() { Step::Items } else { Step::Field(child.name().clone()) };
        let child_type = replace_leaf_types(&path.then(step), child.data_type(), replace)?;
        Ok(Arc::new(Field::clone(child).with_data_type(child_type)))
    })
}

/// Applies [`replace_leaf_types`] to each column of a table.
pub(super) fn replace_field_leaf_types(
    fields: &Fields,
    mut replace: impl FnMut(&FieldPath, &DataType) -> Option<DataType>,
) -> Result<Fields> {
    let replace_in_field = |field: &FieldRef| {
        let data_type = replace_leaf_types(&FieldPath::of_column(field.name()), field.data_type(), &mut replace)?;
        Ok(Field::clone(field).with_data_type(data_type))
    };
    fields.iter().map(replace_in_field).collect()
}

/// Returns the field of `stored` that [`merge`] has merged into the field `name` of `merged`, and its index.
pub(super) fn find_field<'a>(stored: &'a Fields, merged: &Fields, name: &str) -> Option<(usize, &'a FieldRef)> {
    fn fold_case(name: &str) -> impl Iterator<Item = char> {
        name.chars().flat_map(char::to_lowercase)
    }
    let is_respelled =
        |field: &FieldRef| fold_case(field.name()).eq(fold_case(name)) && merged.find(field.name()).is_none();
    stored.find(name).or_else(|| stored.iter().find_position(|field| is_respelled(field)))
}

/// Returns the fields of both by name, each with a type that holds the values of both.
///
/// Two names that differ only in case are one field, as they are in Spark and Hive, unless either side has both or
/// their types conflict. The field keeps its name in `known`.
pub(crate) fn merge(known: &Fields, more: &Fields) -> Result<Fields, String> {
    if known == more {
        return Ok(known.clone());
    }
    let mut merged: IndexMap<&str, FieldRef> =
        known.iter().map(|field| (field.name().as_str(), Arc::clone(field))).collect();
    let spellings = LazyCell::new(|| {
        [known, more].map(|fields| fields.iter().into_group_map_by(|field| field.name().to_lowercase()))
    });
    for field in more {
        let (mut name, data_type) = (field.name(), field.data_type());
        if !known.is_empty()
            && !merged.contains_key(name.as_str())
            && let [Some([other]), Some([_])] =
                spellings.each_ref().map(|spellings| spellings.get(&name.to_lowercase()).map(Vec::as_slice))
            && widen(other.data_type(), data_type).is_some()
        {
            name = other.name();
        }
        let wide = match merged.get(name.as_str()).map(|field| field.data_type()) {
            None => data_type.clone(),
            Some(before) => widen(before, data_type)
                .ok_or_else(|| format!("{name} is {data_type} here, but {before} in the table's earlier files"))?,
        };
        merged.insert(name, Arc::new(Field::new(name, wide, true)));
    }
    Ok(merged.into_values().collect())
}

fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Float64, Map, Null, Struct, Timestamp};
    // pandas writes a column of integers as floats in those parts that have a null.
    let fits_a_float = |number: &DataType| number.is_floating() || number.is_integer();
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Struct(a), Struct(b)) => {
            let nullable = merge(&Fields::empty(), a).ok()?;
            Some(Struct(merge(&nullable, b).ok()?))
        }
        (Map(a, _), Map(b, _)) => {
            let (Struct(parts), Struct(others)) = (a.data_type(), b.data_type()) else {
                return None;
            };
            let wide = parts.iter().zip(others).map(|(part, other)| {
                let data_type = widen(part.data_type(), other.data_type())?;
                Some(Field::new(part.name(), data_type, part.is_nullable() || other.is_nullable()))
            });
            Some(Map(Arc::new(Field::new_struct(a.name(), wide.collect::<Option<Fields>>()?, false)), false))
        }
        (Map(..), _) | (_, Map(..)) => None,
        _ if let (Some(a), Some(b)) = (item_of(a), item_of(b)) => {
            Some(DataType::new_list(widen(a.data_type(), b.data_type())?, true))
        }
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Some(Timestamp(*a.max(b), zone.clone()))
        }
        _ if a.is_nested() || b.is_nested() || Family::of(a) != Family::of(b) => None,
        _ if a.is_floating() || b.is_floating() => (fits_a_float(a) && fits_a_float(b)).then_some(Float64),
        _ => comparison_coercion(a, b),
    }
}

/// A file's column in the merged type. DataFusion's cast would match some nested fields by position.
pub(crate) fn conform(array: &ArrayRef, merged: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    // Arrow's own errors quote the value.
    let overflow_error =
        || exec_datafusion_err!("a value of type {} does not fit {merged}, its type in the table", array.data_type());
    Ok(match (array.data_type(), merged) {
        (stored, _) if stored == merged => Arc::clone(array),
        _ if array.logical_null_count() == array.len() => new_null_array(merged, array.len()),
        (DataType::Struct(stored), DataType::Struct(fields)) => {
            let columns = fields.iter().map(|field| match find_field(stored, fields, field.name()) {
                Some((index, _)) => conform(array.as_struct().column(index), field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            });
            Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, is_sorted)) if let DataType::Struct(parts) = entry.data_type() => {
            let maps = array.as_map();
            let columns = maps.entries().columns().iter().zip(parts);
            let columns = columns.map(|(column, part)| conform(column, part.data_type()));
            let entries = StructArray::try_new(parts.clone(), columns.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(Arc::clone(entry), maps.offsets().clone(), entries, nulls, *is_sorted)?)
        }
        (stored, DataType::List(item)) if let Some(stored_item) = item_of(stored) => {
            let lists = cast(array, &DataType::List(Arc::clone(stored_item)))?;
            let (_, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(Arc::clone(item), offsets, conform(&items, item.data_type())?, nulls)?)
        }
        (&DataType::Timestamp(unit, _), DataType::Timestamp(..) | DataType::Utf8View) => {
            convert_timestamps(array, unit, merged).ok_or_else(overflow_error)?
        }
        _ => cast_with_options(array, merged, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(|_| overflow_error())?,
    })
}
