//! A lake's history as a table and as text.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Result;
use itertools::Itertools;

use super::wording::summarize_omissions;
use super::{Row, Text, columns, to_batch};
use crate::diff::{Diff, Operation};
use crate::error::one_line;
use crate::history::{History, Step};

impl History {
    /// The columns of `schema_history`. Versions are integers if all of them are, so that they sort as such.
    pub fn schema(&self) -> SchemaRef {
        let are_numbers = self.versions().iter().all(|version| version.parse::<i64>().is_ok());
        let versions =
            columns(if are_numbers { DataType::Int64 } else { DataType::Utf8 }, ["from_version", "to_version"]);
        let fields = versions.into_iter().map(Arc::new).chain(Operation::schema().fields().to_vec());
        Arc::new(Schema::new(fields.collect_vec()))
    }

    /// Returns the rows of `schema_history`, which are each step's [`Diff::to_rows`].
    pub fn to_batch(&self, steps: &[Step]) -> Result<RecordBatch> {
        self.build_batch(steps, Diff::to_rows)
    }

    /// Returns the rows of a JSON report, which are each step's [`Diff::to_report_rows`].
    pub fn to_report_batch(&self, steps: &[Step]) -> Result<RecordBatch> {
        self.build_batch(steps, Diff::to_report_rows)
    }

    fn build_batch(&self, steps: &[Step], to_rows: fn(&Diff) -> Vec<Operation>) -> Result<RecordBatch> {
        let schema = self.schema();
        let rows = steps.iter().flat_map(|step| to_rows(&step.diff).into_iter().map(move |row| (step, row)));
        let (steps, operations): (Vec<_>, Vec<_>) = rows.unzip();
        let each = |version: fn(&Step) -> &String| {
            cast(&StringArray::from_iter_values(steps.iter().map(|step| version(step))), schema.field(0).data_type())
        };
        let operations = to_batch(&operations)?;
        let versions = [each(|step| &step.from_version)?, each(|step| &step.to_version)?];
        Ok(RecordBatch::try_new(schema, [&versions, operations.columns()].concat())?)
    }
}

/// Shows the steps in which something happened.
#[derive(Clone, Copy, Debug)]
pub struct HistoryText<'a> {
    /// What to show.
    pub steps: &'a [Step],
    /// Whether to use ANSI colours.
    pub colour: bool,
}

impl Display for HistoryText<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for step in self.steps.iter().filter(|step| !step.diff.operations.is_empty() || !step.diff.omissions.is_empty())
        {
            writeln!(f, "== {} → {}", one_line(&step.from_version), one_line(&step.to_version))?;
            Text { diff: &step.diff, colour: self.colour }.tables(f)?;
        }
        let [all, breaking] = [|diff: &Diff| diff.operations.len(), Diff::breaking]
            .map(|count| self.steps.iter().map(|step| count(&step.diff)).sum());
        let version_count = 1 + self.steps.iter().filter(|step| step.from_version != step.to_version).count();
        let [changes, versions] =
            [(all, "change"), (version_count, "version")].map(|(count, noun)| super::counted(count, noun));
        let omissions = summarize_omissions(self.steps.iter().flat_map(|step| &step.diff.omissions), str::to_owned);
        writeln!(f, "{changes} in {versions}, {breaking} breaking.{omissions}")
    }
}
