//! The expression that reaches a nested field.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeListArray, ListArray, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{cast, is_null, nullif, take};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, ident,
};
use serde::{Deserialize, Serialize};

use crate::lake::{FieldPath, Step, item_of};

/// Each row's value at `path`, or one flat list of them if the path goes through lists.
pub(super) fn values_at(path: &FieldPath) -> Expr {
    match path.steps.is_empty() {
        true => ident(&path.column),
        false => ScalarUDF::from(LeafValues(path.steps.clone())).call(vec![ident(&path.column)]),
    }
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LeafValues(Vec<Step>);

impl LeafValues {
    pub const NAME: &str = "lakediff_leaf_values";
}

pub(super) fn follow(column: ArrayRef, steps: &[Step]) -> Result<ArrayRef> {
    let (mut values, mut rows) = (column, None::<OffsetBuffer<i64>>);
    for step in steps {
        match step {
            Step::Field(name) => values = field(&values, name)?,
            Step::Items => {
                let (items, offsets) = items(&values)?;
                let nested =
                    rows.map(|rows| OffsetBuffer::new(rows.iter().map(|&row| offsets[row as usize]).collect()));
                (values, rows) = (items, Some(nested.unwrap_or(offsets)));
            }
        }
    }
    let Some(rows) = rows else {
        return Ok(values);
    };
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(LargeListArray::try_new(item, rows, values, None)?))
}

/// A field of a null struct is null, whatever is stored for it.
pub(super) fn field(structs: &ArrayRef, name: &str) -> Result<ArrayRef> {
    let field = structs.as_struct_opt().and_then(|structs| structs.column_by_name(name));
    let field = field.ok_or_else(|| exec_datafusion_err!("{} has no field {name}", structs.data_type()))?;
    if structs.null_count() == 0 || field.data_type().is_null() {
        return Ok(Arc::clone(field));
    }
    Ok(nullif(field, &is_null(structs)?)?)
}

/// The items of all the lists that are not null, and where each list's start.
pub(super) fn items(lists: &ArrayRef) -> Result<(ArrayRef, OffsetBuffer<i64>)> {
    let lists = match lists.data_type() {
        DataType::Map(entry, _) => {
            let maps = lists.as_map();
            let entries = Arc::new(maps.entries().clone());
            let lists = ListArray::try_new(Arc::clone(entry), maps.offsets().clone(), entries, maps.nulls().cloned())?;
            return items(&(Arc::new(lists) as ArrayRef));
        }
        other => match item_of(other) {
            Some(item) => cast(lists, &DataType::LargeList(Arc::clone(item)))?,
            None => return exec_err!("{other} has no items"),
        },
    };
    let lists = lists.as_list::<i64>();
    let range =
        |row| if lists.is_valid(row) { lists.offsets()[row] as u64..lists.offsets()[row + 1] as u64 } else { 0..0 };
    let indices = UInt64Array::from_iter_values((0..lists.len()).flat_map(range));
    let offsets = OffsetBuffer::from_lengths((0..lists.len()).map(|row| range(row).count()));
    Ok((take(lists.values(), &indices, None)?, offsets))
}

impl ScalarUDFImpl for LeafValues {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        let step_into = |outer: &DataType, step: &Step| match (step, outer) {
            (Step::Field(name), DataType::Struct(fields)) => {
                fields.find(name).map(|(_, field)| field.data_type().clone())
            }
            (Step::Items, _) => item_of(outer).map(|item| item.data_type().clone()),
            _ => None,
        };
        match self.0.iter().try_fold(arg_types[0].clone(), |outer, step| step_into(&outer, step)) {
            Some(leaf) if self.0.contains(&Step::Items) => Ok(DataType::new_large_list(leaf, true)),
            Some(leaf) => Ok(leaf),
            None => exec_err!("{} has no path {:?}", arg_types[0], self.0),
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        follow(args.args[0].to_array(args.number_rows)?, &self.0).map(ColumnarValue::Array)
    }
}
