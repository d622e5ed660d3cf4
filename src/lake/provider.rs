//! A pinned list of files as a DataFusion table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{BinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{Column, Result, ScalarValue, ToDFSchema};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::file::DataFile;
use super::read::{Content, ReadExec, Reading, Slice};
use super::text::{TextTable, Verbatim};
use crate::wire;

/// Less than this is not worth a partition of its own.
const MIN_PARTITION_BYTES: u64 = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LakeTable {
    pub(super) files: Vec<DataFile>,
    reading: Arc<Reading>,
}

impl LakeTable {
    pub(super) fn new(files: Vec<DataFile>, reading: Reading) -> Self {
        Self { files, reading: Arc::new(reading) }
    }

    pub(super) fn with_files(&self, files: impl Iterator<Item = DataFile>) -> Self {
        Self { files: files.collect(), reading: Arc::clone(&self.reading) }
    }

    pub(super) fn reading(&self) -> &Reading {
        &self.reading
    }

    /// Returns the same files with the `verbatim` values unparsed, or `None` if they are not text.
    pub(crate) fn to_verbatim(&self, verbatim: Verbatim) -> Option<Self> {
        let mut reading = Reading::clone(&self.reading);
        let Content::Text(table, _) = &mut reading.content else {
            return None;
        };
        *table = Arc::new(table.to_verbatim(verbatim));
        let fields = table.fields();
        let partition_fields = &reading.schema.fields()[fields.len()..];
        reading.schema = Arc::new(Schema::new([&fields, partition_fields].concat()));
        Some(Self::new(self.files.clone(), reading))
    }

    pub(super) fn is_small(&self) -> bool {
        self.files.iter().map(|file| file.size).sum::<u64>() < MIN_PARTITION_BYTES
    }

    pub(super) fn is_coded(&self, column: &str) -> bool {
        matches!(&self.reading.content, Content::Parquet(table) if table.coded.contains(column))
    }

    pub(super) fn text(&self) -> Option<&TextTable> {
        if let Content::Text(table, _) = &self.reading.content { Some(table) } else { None }
    }

    /// Whether the folders of a file decide the filter for all of its rows.
    fn picks_files(&self, filter: &Expr) -> bool {
        let file_schema = self.reading.file_schema();
        let is_stored = |column: &&Column| file_schema.fields().find(column.name()).is_some();
        filter.any_column_refs() && !filter.is_volatile() && !filter.column_refs().iter().any(is_stored)
    }

    fn pick_files(&self, state: &dyn Session, filter: Option<Expr>) -> Result<Vec<&DataFile>> {
        let Some(filter) = filter else {
            return Ok(self.files.iter().collect());
        };
        let indices = (self.reading.file_schema().fields().len()..self.schema().fields().len()).collect_vec();
        let column = |&index: &usize| {
            let values = self.files.iter().filter_map(|file| self.reading.partition_value(file, index).transpose());
            ScalarValue::iter_to_array(values.collect::<Result<Vec<_>>>()?)
        };
        let schema = Arc::new(self.schema().project(&indices)?);
        let folders = RecordBatch::try_new(Arc::clone(&schema), indices.iter().map(column).try_collect()?)?;
        let filter = state.create_physical_expr(filter, &schema.to_dfschema()?)?;
        let picked = filter.evaluate(&folders)?.into_array(self.files.len())?;
        let files = self.files.iter().zip(as_boolean_array(&picked)?);
        Ok(files.filter(|(_, is_picked)| *is_picked == Some(true)).map(|(file, _)| file).collect())
    }

    fn can_skip_by(&self, filter: &Expr) -> bool {
        let file_schema = self.reading.file_schema();
        matches!(self.reading.content, Content::Parquet(_))
            && filter.column_refs().iter().all(|column| file_schema.fields().find(column.name()).is_some())
    }
}

#[async_trait]
impl TableProvider for LakeTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.reading.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.picks_files(filter) || self.can_skip_by(filter) {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (of_files, of_rows): (Vec<_>, _) = filters.iter().cloned().partition(|filter| self.picks_files(filter));
        let files = self.pick_files(state, conjunction(of_files))?;
        let slice_schema = Arc::new(Schema::new(vec![Field::new("slice", DataType::Binary, false)]));
        let mut partitions = Vec::new();
        for slices in slices(&files, &self.reading.content, state.config().target_partitions()) {
            let encoded: Vec<_> = slices.iter().map(wire::encode).collect::<Result<_>>()?;
            let column = Arc::new(BinaryArray::from_iter_values(encoded));
            partitions.push(vec![RecordBatch::try_new(Arc::clone(&slice_schema), vec![column])?]);
        }
        let slices = MemorySourceConfig::try_new_exec(&partitions, slice_schema, None)?;
        let predicate = conjunction(of_rows)
            .map(|predicate| state.create_physical_expr(predicate, &self.schema().to_dfschema()?))
            .transpose()?;
        let projection = projection.map_or_else(|| (0..self.schema().fields().len()).collect(), Vec::from);
        Ok(Arc::new(ReadExec::try_new(slices, Arc::clone(&self.reading), projection, predicate)?))
    }
}

/// Shares the files out by the work that they take. Only the rows of Parquet files can be cut.
fn slices(files: &[&DataFile], content: &Content, partitions: usize) -> Vec<Vec<Slice>> {
    let total: u64 = files.iter().map(|file| content.work(file)).sum();
    let share = total.div_ceil(partitions.max(1) as u64).max(MIN_PARTITION_BYTES);
    let mut groups = vec![Vec::new(); total.div_ceil(share).max(1) as usize];
    let (last, mut offset) = (groups.len() - 1, 0);
    for &file in files {
        let (mut start, size) = (0, content.work(file));
        loop {
            let end = match content {
                Content::Parquet(_) => size.min(start + share - (offset + start) % share),
                _ => size,
            };
            let group = last.min(((offset + start.midpoint(end)) / share) as usize);
            groups[group].push(Slice { file: file.clone(), bytes: start..end });
            start = end;
            if end == size {
                break;
            }
        }
        offset += size;
    }
    groups.retain(|group| !group.is_empty());
    // A plan needs a partition even if it reads no file.
    groups.resize(groups.len().max(1), Vec::new());
    groups
}
