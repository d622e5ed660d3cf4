//! Checks the arguments of an aggregate, and decides how its columns are read.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::expr::AggregateFunctionParams;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use crate::text::Language;
use crate::value::{Family, Line, Text, element_type, elements, stored_numbers};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Syntax {
    pub name: &'static str,
    pub columns: Columns,
    /// The constants that may follow the columns.
    pub parameters: &'static [Parameter],
}

/// The columns that a function takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Columns {
    One,
    /// One whose values are spelled out if they are not text.
    Spelled,
    Sketches,
    Two,
    /// Text, and another column whose values are spelled out if they are not text.
    TwoOfText,
    /// Two whose values can be sorted together.
    TwoOrdered,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Parameter {
    Whole { name: &'static str, default: u32, least: u32 },
    Smoothing,
    Language,
}

/// The checked arguments of one call.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub whole: usize,
    pub smoothing: f64,
    pub language: Option<Language>,
    pub text: Text,
    pub line: Line,
    columns: usize,
    /// Whether both columns store their values alike, so that the stored numbers can stand for them.
    is_alike: bool,
}

impl Call {
    /// The column arguments of a batch, in the form in which they are to be read.
    pub fn columns(&self, arguments: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let prepare = |column: &ArrayRef| match self.is_alike {
            true => stored_numbers(&elements(column)?),
            false => Ok(Arc::clone(column)),
        };
        arguments.iter().take(self.columns).map(prepare).collect()
    }
}

impl Columns {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::One | Self::Spelled => &["a"],
            Self::Sketches => &["s"],
            _ => &["a", "b"],
        }
    }

    /// What is wanted in place of a column of this family, if it will not do beside `other`.
    fn wanted_instead(self, family: Option<Family>, other: Option<Family>) -> Option<&'static str> {
        use Family::{Boolean, Bytes, Duration, Instant, Null, Number, Text, Time};
        match (self, family, other) {
            (_, Some(Null), _)
            | (Self::One | Self::Spelled | Self::Two, Some(_), _)
            | (Self::Sketches, Some(Bytes), _)
            | (Self::TwoOfText, Some(Text), _)
            | (Self::TwoOfText, Some(Boolean | Number | Instant | Time), Some(Text))
            | (Self::TwoOrdered, Some(Number | Instant | Time | Duration), _) => None,
            (Self::One | Self::Spelled | Self::Two, ..) => Some("plain values or lists of them"),
            (Self::Sketches, ..) => Some("a result of column_sketch"),
            (Self::TwoOfText, ..) => Some("text"),
            (Self::TwoOrdered, ..) => Some("numbers, dates or times"),
        }
    }
}

impl Syntax {
    pub(super) fn check_types(&self, types: &[DataType]) -> Result<()> {
        let (name, count) = (self.name, self.columns.names().len());
        if !(count..=count + self.parameters.len()).contains(&types.len()) {
            return plan_err!("{name} is called as {self}, but got {} argument(s)", types.len());
        }
        let families = types[..count].iter().map(Family::of).collect_vec();
        for (index, data_type) in types[..count].iter().enumerate() {
            if let Some(wanted) = self.columns.wanted_instead(families[index], families[count - 1 - index]) {
                return plan_err!("{name}: argument {} must be {wanted}, but is {data_type}", index + 1);
            }
        }
        if self.columns == Columns::TwoOrdered && !families.contains(&Some(Family::Null)) && families[0] != families[1]
        {
            return plan_err!("{name}: argument 2 must have an order in common with {}, but is {}", types[0], types[1]);
        }
        Ok(())
    }

    pub(super) fn check_constants(&self, call: &AggregateFunctionParams) -> Result<()> {
        let given = call.args.iter().skip(self.columns.names().len());
        let constants = given.map(|argument| (argument.as_literal(), Expr::human_display(argument).to_string()));
        self.with_constants(call.distinct, constants).map(drop)
    }

    pub(super) fn call(&self, args: &AccumulatorArgs) -> Result<Call> {
        let count = self.columns.names().len();
        let values = args.exprs[count..].iter().map(|given| constant(given.as_ref())).collect_vec();
        let constants =
            values.iter().zip(&args.exprs[count..]).map(|(value, given)| (value.as_ref(), given.to_string()));
        let mut call = self.with_constants(args.is_distinct, constants)?;
        let types = args.expr_fields[..count].iter().map(|field| field.data_type()).collect_vec();
        match (self.columns, types.as_slice()) {
            (Columns::Two | Columns::TwoOrdered, &[a, b]) => {
                let stored = stored_numbers(&cast(&ScalarValue::Null.to_array()?, element_type(a))?)?;
                call.is_alike = a == b && a == element_type(a) && stored.data_type() != a;
                call.line =
                    if call.is_alike { Line::of(stored.data_type(), stored.data_type()) } else { Line::of(a, b) };
                call.text = if call.line == Line::ShortTexts { Text::Verbatim } else { Text::Parsed };
            }
            (Columns::One, _) => call.text = Text::Parsed,
            _ => {}
        }
        Ok(call)
    }

    /// Each of `given` is an argument's value, if it is a constant, and how to show it.
    fn with_constants<'a>(
        &self,
        is_distinct: bool,
        mut given: impl Iterator<Item = (Option<&'a ScalarValue>, String)>,
    ) -> Result<Call> {
        if is_distinct {
            return plan_err!("{} does not take DISTINCT", self.name);
        }
        let columns = self.columns.names().len();
        let mut call = Call {
            whole: 0,
            smoothing: 0.0,
            language: None,
            text: Text::Verbatim,
            line: Line::ShortTexts,
            columns,
            is_alike: false,
        };
        for (position, parameter) in (columns + 1..).zip(self.parameters) {
            match (given.next(), parameter) {
                (None, &Parameter::Whole { default, .. }) => call.whole = default as usize,
                (None, _) => {}
                (Some((value, shown)), _) => {
                    value.and_then(|value| parameter.apply(value, &mut call)).ok_or_else(|| {
                        let (name, wanted) = (parameter.name(), parameter.wanted());
                        plan_datafusion_err!(
                            "{}: argument {position} ({name}) must be {wanted}, but is {shown}",
                            self.name
                        )
                    })?
                }
            }
        }
        Ok(call)
    }
}

impl Display for Syntax {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}({}", self.name, self.columns.names().join(", "))?;
        self.parameters.iter().try_for_each(|parameter| match parameter {
            Parameter::Whole { name, default, .. } => write!(f, " [, {name} = {default}"),
            Parameter::Smoothing => write!(f, " [, smoothing = 0"),
            Parameter::Language => write!(f, " [, language"),
        })?;
        write!(f, "{})", "]".repeat(self.parameters.len()))
    }
}

impl Parameter {
    fn name(self) -> &'static str {
        match self {
            Self::Whole { name, .. } => name,
            Self::Smoothing => "smoothing",
            Self::Language => "language",
        }
    }

    fn wanted(self) -> String {
        match self {
            Self::Whole { least, .. } => format!("a constant whole number, {least} or more"),
            Self::Smoothing => "a constant number, 0 or more".to_owned(),
            Self::Language => format!("one of {}", Language::names().join(", ")),
        }
    }

    fn apply(self, given: &ScalarValue, call: &mut Call) -> Option<()> {
        let number = match given.cast_to(&DataType::Float64) {
            Ok(ScalarValue::Float64(Some(number))) if given.data_type().is_numeric() && number.is_finite() => {
                Some(number)
            }
            _ => None,
        };
        match self {
            Self::Whole { least, .. } => {
                call.whole = number.filter(|&number| number.fract() == 0.0 && number >= least.into())? as u32 as usize;
            }
            Self::Smoothing => call.smoothing = number.filter(|&number| number >= 0.0)?,
            Self::Language => call.language = Some(Language::named(given.try_as_str()??)?),
        }
        Some(())
    }
}

/// A literal from another build of DataFusion, as in Python, cannot be told by its type. It can be evaluated.
fn constant(expr: &dyn PhysicalExpr) -> Option<ScalarValue> {
    let no_rows = expr.children().is_empty().then(|| RecordBatch::new_empty(Schema::empty().into()))?;
    if let ColumnarValue::Scalar(value) = expr.evaluate(&no_rows).ok()? { Some(value) } else { None }
}
