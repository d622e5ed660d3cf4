//! What is known of stream engines, as tables and as text.

use std::fmt::{self, Display, Formatter};

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;

use super::{Row, columns, counted, schema};
use crate::error::one_line;
use crate::windows::{Difference, Fit, ProbeTuple, Span};

const SHOWN_CLASSES: usize = 10;

impl Row for Fit {
    fn schema() -> SchemaRef {
        schema([
            columns(DataType::Int64, ["class"]),
            columns(DataType::Boolean, ["fits"]),
            columns(DataType::Utf8, ["engine"]),
            columns(DataType::Int64, ["size", "slide", "period"]),
            columns(DataType::Utf8, ["clock", "unit", "tick", "report", "start", "closed"]),
            columns(DataType::Boolean, ["flush"]),
            columns(DataType::Utf8, ["reason"]),
            columns(DataType::Int64, ["first_difference"]),
            columns(DataType::Utf8, ["difference"]),
        ])
    }
}

impl Row for Difference {
    fn schema() -> SchemaRef {
        schema([columns(DataType::Utf8, ["parameter", "first", "second"])])
    }
}

impl Row for ProbeTuple {
    fn schema() -> SchemaRef {
        schema([columns(DataType::Int64, ["probe", "id", "time", "batch", "value"])])
    }
}

/// Shows one set of each class, as the options that replay it.
#[derive(Clone, Copy, Debug)]
pub struct FitsText<'a>(pub &'a [Fit]);

impl Display for FitsText<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let classes = self.0.chunk_by(|a, b| a.class == b.class).collect_vec();
        if let Some(difference) = self.0.first().and_then(|fit| fit.difference.as_ref()) {
            writeln!(f, "No set fits. For the nearest, {}.\n", one_line(difference))?;
        }
        for class in classes.iter().take(SHOWN_CLASSES) {
            let Fit { size, slide, period, clock, unit, tick, report, start, closed, flush, .. } = &class[0];
            // Plain numbers keep the steps of a replay at one second.
            let step = clock.as_deref().filter(|&clock| clock != "1s").and_then(|clock| clock.parse().ok());
            let [size, slide, period] = [*size, *slide, *period].map(|steps| match step {
                Some(Span::Duration(step)) => Span::of_steps(steps, step),
                _ => Span::Number(steps),
            });
            let period = if report.contains("pr") { format!(" --period {period}") } else { String::new() };
            writeln!(
                f,
                "--size {size} --slide {slide}{period} --unit {unit} --tick {tick} --report {report} --start {start} --closed {closed} --flush {flush}"
            )?;
            let engines = class.iter().filter_map(|fit| fit.engine.as_ref()).unique().join(" and ");
            if !engines.is_empty() {
                writeln!(f, "  as {engines}")?;
            }
            if let Some(reason) = &class[0].reason {
                writeln!(f, "  and {} that no input tells from it:", counted(class.len() - 1, "other set"))?;
                reason.split("; ").try_for_each(|phrase| writeln!(f, "    {phrase}"))?;
            }
        }
        match classes.len() {
            _ if self.0.iter().all(|fit| !fit.fits) => Ok(()),
            1 => writeln!(f, "\nOne class fits."),
            count => writeln!(
                f,
                "\n{count} classes fit{}. An input with ties, gaps and tuples on the ends of windows tells them apart; \
                 `lakediff windows probes` writes some.",
                if count > SHOWN_CLASSES { ", of which these are some" } else { "" }
            ),
        }
    }
}
