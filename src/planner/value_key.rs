//! Turns values into keys on which DataFusion's own operators can group and sort them.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, BinaryViewBuilder, LargeListBuilder, StringViewBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakediff_udfs::parts::for_each_trigram;
use lakediff_udfs::value::{Line, Text, Value, for_each_value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum ValueKey {
    /// Equal for equal values.
    Hash,
    /// In the order of the numbers or times, and null for NaN.
    Order(Line),
    /// The list of the value's trigrams.
    Grams,
}

impl ValueKey {
    pub const NAME: &str = "lakediff_value_key";

    pub(super) fn of(self, values: Expr) -> Expr {
        ScalarUDF::from(self).call(vec![values])
    }
}

fn keys<K: AsRef<[u8]>>(column: &ArrayRef, key: impl Fn(Value) -> Option<K>) -> Result<ArrayRef> {
    let mut keys = Vec::from_iter((0..column.len()).map(|_| None));
    for_each_value(column, Text::Parsed, |row, value| keys[row] = key(value))?;
    let mut builder = BinaryViewBuilder::with_capacity(keys.len());
    builder.extend(keys);
    Ok(Arc::new(builder.finish()))
}

fn grams(column: &ArrayRef) -> Result<ArrayRef> {
    let mut texts = vec![Vec::new(); column.len()];
    for_each_value(column, Text::Verbatim, |row, value| texts[row] = value.to_text().into_owned())?;
    let mut lists = LargeListBuilder::new(StringViewBuilder::new());
    for text in texts {
        for_each_trigram(&text, |gram| lists.values().append_value(gram));
        lists.append(true);
    }
    Ok(Arc::new(lists.finish()))
}

impl ScalarUDFImpl for ValueKey {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, _arg_types: &[DataType]) -> Result<DataType> {
        Ok(match self {
            Self::Hash | Self::Order(_) => DataType::BinaryView,

            Self::Grams => DataType::new_large_list(DataType::Utf8View, true),
        })
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let column = args.args[0].to_array(args.number_rows)?;
        Ok(ColumnarValue::Array(match self {
            Self::Hash => keys(&column, |value| Some(value.hash128().to_be_bytes()))?,

            Self::Order(line) => keys(&column, |value| line.sort_key(&value))?,
            Self::Grams => grams(&column)?,
        }))
    }
}
