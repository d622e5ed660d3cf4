//! Reads the arguments of a table function, by position or by name.

use std::str::FromStr;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};

use super::{TABLE_FUNCTIONS, TableFunction};
use crate::phrases::counted;

const STRING: &str = "a string in single quotes";

/// The arguments of one call. An optional one that is missing or NULL takes its default.
pub(super) struct Arguments<'a> {
    function: &'a TableFunction,
    given: &'a [Expr],
}

impl<'a> Arguments<'a> {
    pub fn new(function: &'a TableFunction, given: &'a [Expr]) -> Result<Self> {
        if !(function.required.len()..=function.parameters().count()).contains(&given.len()) {
            return plan_err!(
                "{} is called as {}, but got {}",
                function.name,
                function.syntax(),
                counted(given.len(), "argument")
            );
        }
        Ok(Self { function, given })
    }

    /// The first `N` arguments.
    pub fn strings<const N: usize>(&self) -> Result<[String; N]> {
        let mut strings = [const { String::new() }; N];
        for (index, string) in strings.iter_mut().enumerate() {
            *string = self.string(index)?.map_or_else(|| self.wrong(index, STRING), Ok)?;
        }
        Ok(strings)
    }

    pub fn string(&self, index: usize) -> Result<Option<String>> {
        self.optional(index, STRING, |value| Some(value.try_as_str()??.to_owned()))
    }

    /// A string, a number, a timestamp or an interval, as text.
    pub fn text(&self, index: usize) -> Result<Option<String>> {
        self.optional(index, "a string, a number, or an interval without months", |value| match value {
            ScalarValue::IntervalMonthDayNano(span) => {
                span.filter(|span| span.months == 0).map(|span| format!("{}d {}ns", span.days, span.nanoseconds))
            }
            _ => value.cast_to(&DataType::Utf8).ok().map(|text| text.to_string()),
        })
    }

    pub fn parsed<T: FromStr<Err = DataFusionError>>(&self, index: usize) -> Result<Option<T>> {
        let name = self.function.parameters().nth(index).unwrap_or_default();
        let failure = |error: DataFusionError| {
            plan_datafusion_err!("{}: argument {} ({name}): {}", self.function.name, index + 1, error.message())
        };
        self.text(index)?.map(|text| text.parse().map_err(failure)).transpose()
    }

    pub fn required<T>(&self, index: usize, value: Option<T>) -> Result<T> {
        value.map_or_else(|| self.wrong(index, "given"), Ok)
    }

    pub fn list(&self, index: usize) -> Result<Option<Vec<String>>> {
        Ok(self.string(index)?.as_deref().map(crate::rows::split_list))
    }

    pub fn flag(&self, index: usize) -> Result<Option<bool>> {
        self.optional(index, "true or false", |value| value.clone().try_into().ok())
    }

    pub fn share(&self, index: usize) -> Result<Option<f64>> {
        self.optional(index, "a number from 0 to 1", |value| number(value).filter(|share| (0.0..=1.0).contains(share)))
    }

    pub fn count(&self, index: usize) -> Result<Option<usize>> {
        let is_count = |number: &f64| *number >= 1.0 && number.fract() == 0.0;
        self.optional(index, "a whole number from 1 on", |value| {
            number(value).filter(is_count).map(|count| count as usize)
        })
    }

    fn optional<T>(&self, index: usize, wanted: &str, read: impl Fn(&ScalarValue) -> Option<T>) -> Result<Option<T>> {
        match self.given.get(index).map(Expr::as_literal) {
            None => Ok(None),
            Some(Some(value)) if value.is_null() => Ok(None),
            Some(given) => given.and_then(read).map_or_else(|| self.wrong(index, wanted), |value| Ok(Some(value))),
        }
    }

    fn wrong<T>(&self, index: usize, wanted: &str) -> Result<T> {
        let (name, given) =
            (self.function.parameters().nth(index).unwrap_or_default(), self.given[index].human_display());
        plan_err!("{}: argument {} ({name}) must be {wanted}, but is {given}", self.function.name, index + 1)
    }
}

fn number(value: &ScalarValue) -> Option<f64> {
    value.data_type().is_numeric().then(|| value.cast_to(&DataType::Float64).ok()?.try_into().ok())?
}

/// Puts `name => value` arguments in their places, as DataFusion passes on only positional ones.
#[derive(Debug)]
pub(super) struct NamedArguments;

impl RelationPlanner for NamedArguments {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        _context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { name, args: Some(arguments), .. } = &mut relation
            && let Some(function) =
                TABLE_FUNCTIONS.iter().find(|function| name.to_string().eq_ignore_ascii_case(function.name))
        {
            *name = ast::Ident::new(function.name).into();
            arguments.args = by_position(function, std::mem::take(&mut arguments.args))?;
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

fn by_position(function: &TableFunction, arguments: Vec<FunctionArg>) -> Result<Vec<FunctionArg>> {
    let mut placed = Vec::new();
    for (position, argument) in arguments.into_iter().enumerate() {
        let (name, value) = match argument {
            FunctionArg::Unnamed(value) => (None, value),
            FunctionArg::Named { name, arg, .. } => (Some(name.value), arg),
            FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
        };
        let find = |name: &String| function.parameters().position(|parameter| parameter.eq_ignore_ascii_case(name));
        let Some(position) = name.as_ref().map_or(Some(position), find) else {
            return plan_err!("{} has no argument {}", function.syntax(), name.unwrap_or_default());
        };
        placed.resize(placed.len().max(position + 1), None);
        if placed[position].replace(value).is_some() {
            return plan_err!("{}: argument {} is given twice", function.syntax(), position + 1);
        }
    }
    let null = || FunctionArgExpr::Expr(ast::Expr::value(ast::Value::Null));
    Ok(placed.into_iter().map(|value| FunctionArg::Unnamed(value.unwrap_or_else(null))).collect())
}
