//! The aggregates that are built on a sketch.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::AggregateUDF;

use super::builder::SketchBuilder;
use super::{CAPACITY, Sketch};
use crate::aggregate::{Call, Columns, Definition, StateReader, StateWriter, Summary, Syntax};
use crate::text::{GRAM_LENGTH, Grams};
use crate::value::Value;

/// The name of [`brief_sketch_udaf`].
pub const BRIEF_SKETCH: &str = "lakediff_brief_sketch";

fn column_sketch() -> Definition<SketchBuilder> {
    Definition {
        syntax: Syntax { name: "column_sketch", columns: Columns::One, parameters: &[] },
        description: "A summary of a column, of at most 64 KiB, that can be stored and compared without the data.",
        example: "SELECT sketch_distinct(column_sketch(value % 1000)) AS n FROM range(1000000)",
        returns: DataType::Binary,
        start: |_| SketchBuilder::new(CAPACITY).with_histogram(),
        finish: |builder, _| stored(builder),
    }
}

fn stored(builder: &mut SketchBuilder) -> Result<ScalarValue> {
    Ok(ScalarValue::Binary(Some(builder.finish().to_bytes()?)))
}

/// `column_sketch(a)`, whose result [`Sketch::from_bytes`] reads.
pub fn column_sketch_udaf() -> Arc<AggregateUDF> {
    column_sketch().into_udaf()
}

/// Like [`column_sketch_udaf`] but quicker: it keeps a quarter of the hashes, and no histogram.
///
/// Its results are not for storing, and [`register_all`](crate::register_all) leaves it out.
pub fn brief_sketch_udaf() -> Arc<AggregateUDF> {
    let syntax = Syntax { name: BRIEF_SKETCH, ..column_sketch().syntax };
    Definition { syntax, start: |_| SketchBuilder::new(super::BRIEF_CAPACITY), ..column_sketch() }.into_udaf()
}

/// A sketch of the set of n-grams that `ngram_jaccard` finds in a column.
///
/// Its results are not for storing, and [`register_all`](crate::register_all) leaves it out.
pub fn gram_sketch_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: Syntax { name: "lakediff_gram_sketch", columns: Columns::Spelled, parameters: &[GRAM_LENGTH] },
        description: "",
        example: "",
        returns: DataType::Binary,
        start: |_| GramSketch { grams: Grams::default(), builder: SketchBuilder::new(CAPACITY) },
        finish: |sketch, _| stored(&mut sketch.builder),
    }
    .into_udaf()
}

/// `domain_class(a)`
pub fn domain_class_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: Syntax { name: "domain_class", ..column_sketch().syntax },
        description: "What kind of column this is, by its values. The first that fits: `none` (no values), \
                      `dichotomous` (at most two), `date`, `metric` (numbers, not all whole), `unique` (at least 95% \
                      distinct), `ordinal` (whole numbers), `categorical` (at most 32 texts, or 1,000 with five rows \
                      to each) or `text`. Numbers and dates stored as text count as what they are.",
        example: "SELECT domain_class(value) AS a, domain_class(value % 5) AS b, domain_class(value / 8.0) AS c FROM range(99)",
        returns: DataType::Utf8,
        start: |_| SketchBuilder::new(CAPACITY),
        finish: |builder, _| Ok(builder.finish().class().name().into()),
    }
    .into_udaf()
}

/// `sketch_merge(s)`
pub fn sketch_merge_udaf() -> Arc<AggregateUDF> {
    Definition {
        syntax: Syntax { name: "sketch_merge", columns: Columns::Sketches, parameters: &[] },
        description: "The sketch of all the rows that some sketches were made from. It has the very bytes that \
                      `column_sketch` gives for those rows.",
        example: "SELECT sketch_distinct(sketch_merge(s)) AS n\nFROM (SELECT column_sketch(value) AS s FROM range(100) GROUP BY value % 7)",
        returns: DataType::Binary,
        start: |call| Union(Ok((column_sketch().start)(call))),
        finish: |union, _| stored(union.builder()?),
    }
    .into_udaf()
}

/// The merged sketches, or why one could not be read.
#[derive(Debug)]
struct Union(Result<SketchBuilder, Arc<DataFusionError>>);

impl Union {
    fn builder(&mut self) -> Result<&mut SketchBuilder> {
        self.0.as_mut().map_err(|error| DataFusionError::Shared(Arc::clone(error)))
    }
}

impl Summary for Union {
    fn insert(&mut self, _call: &Call, _side: usize, value: Value, count: u64) {
        match (&mut self.0, Sketch::from_bytes(&value.to_text())) {
            (Ok(builder), Ok(sketch)) => (0..count).for_each(|_| builder.add(&sketch)),
            (Ok(_), Err(error)) => self.0 = Err(error.into()),
            (Err(_), _) => {}
        }
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.builder()?.save(state)
    }

    fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        self.builder()?.merge(state)
    }

    fn heap_size(&self) -> usize {
        self.0.as_ref().map_or(0, SketchBuilder::heap_size)
    }
}

#[derive(Debug)]
struct GramSketch {
    grams: Grams,
    builder: SketchBuilder,
}

impl Summary for GramSketch {
    fn insert(&mut self, call: &Call, _side: usize, value: Value, _count: u64) {
        self.grams
            .for_each_new(&value.to_text(), call, &mut |gram| self.builder.add_value(&Value::Text(gram.as_bytes()), 1));
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.builder.save(state)
    }

    fn merge(&mut self, state: &mut StateReader) -> Result<()> {
        self.builder.merge(state)
    }

    fn heap_size(&self) -> usize {
        self.grams.heap_size() + self.builder.heap_size()
    }
}
