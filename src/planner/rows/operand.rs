//! A column or nested field as a kernel finds it in a batch, and its hashes.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use datafusion::common::Result;
use lakediff_udfs::value::{Text, Value, for_each_value, mix};
use serde::{Deserialize, Serialize};

use crate::lake::{FieldPath, Step, item_of, without_encoding};
use crate::planner::{cell, combine, leaf};

/// Stands for null where an integer stands for itself.
const NULL: u64 = 0x6a09_e667_f3bc_c908;

/// What the two columns of a comparison have in common, which decides how each is hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Likeness {
    /// Both are integers that fit 64 bits, and stand for themselves.
    Integers,
    /// Both are 64-bit floats, and their bits stand for them.
    Floats,
    /// One is a 32-bit float and one a 64-bit float, which may be its exact value or its shortest spelling.
    MixedFloats,
    /// Both are text, so `2020-01-01` differs from `2020-01-01 00:00:00`.
    Texts,
    None,
}

impl Likeness {
    pub fn of<'a>(types: impl IntoIterator<Item = &'a DataType> + Clone) -> Self {
        let all = |test: fn(&DataType) -> bool| types.clone().into_iter().all(|own| own.is_null() || test(own));
        if all(|own| own.is_integer() && *own != DataType::UInt64) {
            Self::Integers
        } else if all(|own| *own == DataType::Float64) {
            Self::Floats
        } else if all(DataType::is_floating) && types.clone().into_iter().any(|own| *own == DataType::Float64) {
            Self::MixedFloats
        } else if all(DataType::is_string) {
            Self::Texts
        } else {
            Self::None
        }
    }

    fn text(self) -> Text {
        if self == Self::Texts { Text::Verbatim } else { Text::Parsed }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Operand {
    pub path: FieldPath,
    pub likeness: Likeness,
}

impl Operand {
    fn root(&self, rows: &RecordBatch) -> ArrayRef {
        rows.column_by_name(&self.path.column)
            .cloned()
            .unwrap_or_else(|| new_null_array(&DataType::Null, rows.num_rows()))
    }

    /// One for each row, or a flat list for each if the path goes through lists. What the rows lack is null.
    pub fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        if self.path.is_repeated() {
            return leaf::follow(self.root(rows), &self.path.steps);
        }
        self.path.steps.iter().try_fold(self.root(rows), |outer, step| field_or_null(&outer, step))
    }

    /// Equal for equal values. Lists are equal if they have the same items in the same nesting and order.
    pub fn hashes(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        self.hashes_at(&self.root(rows), &self.path.steps)
    }

    fn hashes_at(&self, values: &ArrayRef, steps: &[Step]) -> Result<Vec<u64>> {
        match steps {
            _ if values.null_count() == values.len() || values.data_type().is_null() => Ok(vec![NULL; values.len()]),
            [step @ Step::Field(_), rest @ ..] => self.hashes_at(&field_or_null(values, step)?, rest),
            [Step::Items, rest @ ..] => {
                let (items, offsets) = leaf::items(values)?;
                let mut hashes = self.hashes_at(&items, rest)?;
                // The entries of a map have no order, so each is tied to its key.
                let is_map = matches!(values.data_type(), DataType::Map(..));
                if is_map {
                    let keys = cell::hashes(items.as_struct().column(0))?;
                    hashes.iter_mut().zip(keys).for_each(|(hash, key)| *hash = combine(key, *hash));
                }
                let join = |all: u64, &item: &u64| if is_map { all.wrapping_add(item) } else { combine(all, item) };
                let list = |(row, &[start, end]): (usize, &[i64; 2])| match values.is_valid(row) {
                    true => hashes[start as usize..end as usize].iter().fold(!NULL, join),
                    false => NULL,
                };
                Ok(offsets.array_windows().enumerate().map(list).collect())
            }
            [] if self.likeness == Likeness::Integers => {
                let integers = cast(values, &DataType::Int64)?;
                let integers = integers.as_primitive::<Int64Type>();
                Ok(match integers.null_count() {
                    0 => integers.values().iter().map(|&integer| integer as u64).collect(),
                    _ => integers.iter().map(|integer| integer.map_or(NULL, |integer| integer as u64)).collect(),
                })
            }
            [] if self.likeness == Likeness::Floats => {
                let floats = cast(values, &DataType::Float64)?;
                let floats = floats.as_primitive::<Float64Type>();
                // Adding zero makes one zero of the two.
                let bits = |float: f64| if float.is_nan() { u64::MAX } else { (float + 0.0).to_bits() };
                Ok(match floats.null_count() {
                    0 => floats.values().iter().copied().map(bits).collect(),
                    _ => floats.iter().map(|float| float.map_or(NULL, bits)).collect(),
                })
            }
            [] if self.likeness == Likeness::MixedFloats => {
                let floats = cast(values, &DataType::Float64)?;
                let hash = |float: f64| match float as f32 {
                    narrow if f64::from(narrow) == float => Value::from_f32(narrow).hash64(),
                    _ => Value::from_f64(float).hash64(),
                };
                Ok(floats.as_primitive::<Float64Type>().iter().map(|float| float.map_or(NULL, hash)).collect())
            }
            [] => {
                let mut hashes = vec![NULL; values.len()];
                for_each_value(
                    values,
                    self.likeness.text(),
                    #[inline(always)]
                    |row, value| hashes[row] = value.hash64(),
                )?;
                Ok(hashes)
            }
        }
    }
}

fn field_or_null(outer: &ArrayRef, step: &Step) -> Result<ArrayRef> {
    match (step, outer.as_struct_opt()) {
        (Step::Field(name), Some(structs)) if structs.column_by_name(name).is_some() => leaf::field(outer, name),
        _ => Ok(new_null_array(&DataType::Null, outer.len())),
    }
}

/// Folds these columns into each row's hash.
pub(super) fn absorb(hashes: &mut [u64], columns: &[Operand], rows: &RecordBatch) -> Result<()> {
    for column in columns {
        hashes.iter_mut().zip(column.hashes(rows)?).for_each(|(hash, next)| *hash = mix(hash.rotate_left(23) ^ next));
    }
    Ok(())
}

/// Words that stand in for each row's key. One will do for an integer, and anything else takes two.
pub(super) fn key_words(key: &[Operand], rows: &RecordBatch) -> Result<Vec<Vec<u64>>> {
    match key {
        [only] if only.likeness == Likeness::Integers && !only.path.is_repeated() => {
            let mut hashes = only.hashes(rows)?;
            hashes.iter_mut().for_each(|hash| *hash = mix(*hash ^ !NULL));
            Ok(vec![hashes])
        }
        _ => {
            let words = |column: &Operand| match column.path.is_repeated() || column.likeness == Likeness::MixedFloats {
                true => column.hashes(rows).map(|hashes| [hashes, vec![0; rows.num_rows()]]),
                false => cell::fingerprints(&column.values(rows)?, column.likeness.text()),
            };
            Ok(cell::joint_fingerprints(key.iter().map(words), rows.num_rows())?.into())
        }
    }
}

/// Two words that stand in for each whole row.
pub(crate) fn row_fingerprints(rows: &RecordBatch) -> Result<impl Iterator<Item = [u64; 2]>> {
    let leaves = FieldPath::leaves(rows.schema_ref()).into_iter();
    let leaves: Vec<_> =
        leaves.map(|(path, data_type)| Operand { path, likeness: Likeness::of([&data_type]) }).collect();
    let words = key_words(&leaves, rows)?;
    Ok((0..rows.num_rows()).map(move |row| [words[0][row], words[words.len() - 1][row]]))
}

/// The same field without views or dictionaries, as buckets need it.
pub(crate) fn plain(field: &Field) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| plain(field)).collect()),
        map @ DataType::Map(..) => map.clone(),
        DataType::Date64 => DataType::Date64,
        other => item_of(other).map_or_else(|| without_encoding(other), |item| DataType::List(plain(item))),
    };
    Arc::new(Field::new(field.name(), data_type, true))
}
