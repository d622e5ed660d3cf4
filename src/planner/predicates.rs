//! Two tests that a plan can carry down to a scan, on a cluster too.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, Result, ToDFSchema, exec_datafusion_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, ident,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::SessionContext;
use hashbrown::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{cell, leaf};

static ANY_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));

/// Whether a value is one of so many that a list of literals would slow planning down.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Among {
    hashes: Vec<u64>,
    #[serde(skip)]
    set: OnceLock<HashSet<u64>>,
}

impl Among {
    pub const NAME: &str = "lakediff_among";

    pub fn test(value: Expr, values: &ArrayRef) -> Result<Expr> {
        Ok(ScalarUDF::from(Self { hashes: cell::hashes(values)?, set: OnceLock::new() }).call(vec![value]))
    }
}

impl PartialEq for Among {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.hashes == other.hashes
    }
}

impl Eq for Among {}

impl Hash for Among {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.hashes.len(), self.hashes.first()).hash(state);
    }
}

impl ScalarUDFImpl for Among {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _arg_types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (set, column) =
            (self.set.get_or_init(|| self.hashes.iter().copied().collect()), args.args[0].to_array(args.number_rows)?);
        let hashes = cell::hashes(&column)?;
        let found = BooleanBuffer::collect_bool(hashes.len(), |row| set.contains(&hashes[row]));
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(found, column.logical_nulls()))))
    }
}

/// Whether a list has an item that meets a predicate. DataFusion's own lambdas fail when they are nested.
///
/// Its arguments are the list and the other values that the predicate needs.
#[derive(Debug)]
pub(crate) struct AnyItem {
    /// In it, the column `0` is the item, and `1` and so on are the other arguments.
    pub predicate: Expr,
    compiled: OnceLock<Arc<dyn PhysicalExpr>>,
}

impl AnyItem {
    pub const NAME: &str = "lakediff_any_item";

    pub fn new(predicate: Expr) -> Self {
        Self { predicate, compiled: OnceLock::new() }
    }

    /// In `predicate`, the column `item` stands for an item of the list.
    pub fn test(list: Expr, item: &Column, predicate: Expr) -> Result<Expr> {
        let others =
            predicate.column_refs().into_iter().filter(|&column| column != item).cloned().sorted().collect_vec();
        let number = |column: &Column| others.iter().position(|other| other == column).map_or(0, |index| index + 1);
        let predicate = replace_columns(predicate, |column| Some(ident(number(column).to_string())))?;
        Ok(ScalarUDF::from(Self::new(predicate))
            .call([list].into_iter().chain(others.into_iter().map(Expr::from)).collect()))
    }

    /// The list of such a test.
    pub fn list_of(test: &Expr) -> Option<&Expr> {
        Self::parts(test)?.1.first()
    }

    /// What such a test asks of this one item.
    pub fn for_item(test: &Expr, item: &Expr) -> Result<Option<Expr>> {
        let apply = |(this, arguments): (&Self, &[Expr])| {
            replace_columns(this.predicate.clone(), |column| match column.name.parse().ok()? {
                0 => Some(item.clone()),
                number => arguments.get::<usize>(number).cloned(),
            })
        };
        Self::parts(test).map(apply).transpose()
    }

    fn parts(test: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(ScalarFunction { func, args }) = test else { return None };
        Some((func.inner().downcast_ref()?, args))
    }
}

/// Where `replacement` gives `None`, the column stays.
pub(crate) fn replace_columns(expr: Expr, replacement: impl Fn(&Column) -> Option<Expr>) -> Result<Expr> {
    let replace = |part: Expr| {
        Ok(part.try_as_col().and_then(&replacement).map_or_else(|| Transformed::no(part.clone()), Transformed::yes))
    };
    expr.transform_up(replace).data()
}

impl PartialEq for AnyItem {
    fn eq(&self, other: &Self) -> bool {
        self.predicate == other.predicate
    }
}

impl Eq for AnyItem {}

impl Hash for AnyItem {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.predicate.hash(state);
    }
}

impl ScalarUDFImpl for AnyItem {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _arg_types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns: Vec<_> = args.args.iter().map(|argument| argument.to_array(args.number_rows)).try_collect()?;
        let (items, offsets) = leaf::items(&columns[0])?;
        let ends = offsets
            .array_windows()
            .map(|&[start, end]| (start - offsets[0]) as usize..(end - offsets[0]) as usize)
            .collect_vec();
        let items = items.slice(offsets[0] as usize, ends.last().map_or(0, |last| last.end));
        let owners = ends.iter().zip(0..).flat_map(|(range, row)| std::iter::repeat_n(row, range.len()));
        let owners = UInt32Array::from_iter_values(owners.filter(|_| columns.len() > 1).collect_vec());
        let spread = columns[1..].iter().map(|column| take(column, &owners, None));
        let spread: Vec<_> = [Ok(items)].into_iter().chain(spread).try_collect()?;
        let batch = RecordBatch::try_from_iter_with_nullable(
            spread.into_iter().enumerate().map(|(number, column)| (number.to_string(), column, true)),
        )?;

        if self.compiled.get().is_none() {
            let schema = batch.schema().to_dfschema_ref()?;
            let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::clone(&schema)).build());
            let predicate = simplifier.simplify(simplifier.coerce(self.predicate.clone(), &schema)?)?;
            let compiled = SessionContext::new().create_physical_expr(predicate, &schema)?;
            self.compiled.get_or_init(|| compiled);
        }
        let fits = self.compiled.wait().evaluate(&batch)?.into_array(batch.num_rows())?;
        let fits = fits
            .as_boolean_opt()
            .ok_or_else(|| exec_datafusion_err!("the test of a list's items is not true or false"))?;
        let has_fit = |row: usize| {
            columns[0].is_valid(row) && ends[row].clone().any(|item| fits.is_valid(item) && fits.value(item))
        };
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(ends.len(), has_fit), None))))
    }
}
