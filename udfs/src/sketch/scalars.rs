//! The scalar functions that read stored sketches.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::scalar_doc_sections::DOC_SECTION_OTHER;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::Sketch;
use crate::value::{Family, element_type};

/// `sketch_jaccard(s, t)`
pub fn sketch_jaccard_udf() -> Arc<ScalarUDF> {
    let description = "Estimates `jaccard` from the sketches of two columns.";
    comparison("sketch_jaccard", description, |sketches| {
        let overlap = sketches[0].overlap(sketches[1]);
        (overlap.left + overlap.right > 0).then(|| overlap.jaccard())
    })
}

/// `sketch_containment(s, t)`
pub fn sketch_containment_udf() -> Arc<ScalarUDF> {
    let description = "Estimates `containment` from the sketches of two columns. It is NULL if the second column is \
                       so much larger that its sketch can speak for none of the first one's values.";
    comparison("sketch_containment", description, |sketches| {
        let overlap = sketches[0].overlap(sketches[1]);
        (overlap.left > 0).then(|| overlap.shared as f64 / overlap.left as f64)
    })
}

/// `sketch_ks(s, t)`
pub fn sketch_ks_udf() -> Arc<ScalarUDF> {
    let description = "Estimates `ks_statistic` from the sketches of two columns. It is NULL unless both hold \
                       numbers, or both hold times.";
    comparison("sketch_ks", description, |sketches| sketches[0].ks_statistic(sketches[1]))
}

/// `sketch_distinct(s)`
pub fn sketch_distinct_udf() -> Arc<ScalarUDF> {
    let documentation = Documentation::builder(
        DOC_SECTION_OTHER,
        "Estimates the number of a column's distinct values from its sketch.",
        "sketch_distinct(s)",
    )
    .with_sql_example("```sql\nSELECT sketch_distinct(column_sketch(value / 2)) AS n FROM range(100)\n```");
    SketchFunction::udf("sketch_distinct", 1, DataType::Int64, documentation.build(), |sketches| {
        Some(sketches[0].distinct().round())
    })
}

type Formula = fn(&[&Sketch]) -> Option<f64>;

fn comparison(name: &'static str, description: &str, formula: Formula) -> Arc<ScalarUDF> {
    let example =
        format!("```sql\nSELECT {name}(column_sketch(value), column_sketch(value + 25)) AS v FROM range(100)\n```");
    let documentation =
        Documentation::builder(DOC_SECTION_OTHER, description, format!("{name}(s, t)")).with_sql_example(example);
    SketchFunction::udf(name, 2, DataType::Float64, documentation.build(), formula)
}

#[derive(Debug)]
struct SketchFunction {
    name: &'static str,
    arguments: usize,
    returns: DataType,
    formula: Formula,
    signature: Signature,
    documentation: Documentation,
}

impl SketchFunction {
    fn udf(
        name: &'static str,
        arguments: usize,
        returns: DataType,
        documentation: Documentation,
        formula: Formula,
    ) -> Arc<ScalarUDF> {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(Self { name, arguments, returns, formula, signature, documentation }.into())
    }
}

impl PartialEq for SketchFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for SketchFunction {}

impl Hash for SketchFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for SketchFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let (name, syntax) = (self.name, &self.documentation.syntax_example);
        if types.len() != self.arguments {
            return plan_err!("{name} is called as {syntax}, but got {} argument(s)", types.len());
        }
        for (position, given) in (1..).zip(types) {
            if !matches!(Family::of(element_type(given)), Some(Family::Bytes | Family::Null)) || given.is_nested() {
                return plan_err!("{name}: argument {position} must be a result of column_sketch, but is {given}");
            }
        }
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // A constant stays one row, as repeating it would copy the sketch for each.
        let as_views = |argument: &ColumnarValue| Ok(cast(&argument.to_array(1)?, &DataType::BinaryView)?);
        let columns: Vec<ArrayRef> = args.args.iter().map(as_views).collect::<Result<_>>()?;
        // A join often gives one side the same sketch on many rows in a row.
        let mut current: Vec<Option<(&[u8], Sketch)>> = vec![None; columns.len()];
        let mut results = Vec::new();
        for row in 0..args.number_rows {
            for (column, current) in columns.iter().zip(&mut current) {
                let row = row % column.len();
                let bytes = column.is_valid(row).then(|| column.as_binary_view().value(row));
                if bytes != current.as_ref().map(|(bytes, _)| *bytes) {
                    *current =
                        bytes.map(|bytes| Sketch::from_bytes(bytes).map(|sketch| (bytes, sketch))).transpose()?;
                }
            }
            let sketches: Option<Vec<&Sketch>> =
                current.iter().map(|current| current.as_ref().map(|(_, sketch)| sketch)).collect();
            results.push(sketches.and_then(|sketches| (self.formula)(&sketches)));
        }
        Ok(ColumnarValue::Array(cast(&Float64Array::from(results), &self.returns)?))
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }
}
