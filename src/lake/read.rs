//! The operator that reads a lake's files, in any format.

use std::fmt::{self, Formatter};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::file::{DataFile, Format};
use super::inspect::Question;
use super::parquet::{ParquetTable, Scan};
use super::pinned::Pinned;
use super::text;
use super::text::{TextOptions, TextTable, Values};
use crate::wire;

/// Opening a file smaller than this takes longer than reading it, so several are opened at once.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const SMALL_FILES_AT_ONCE: usize = 8;
const FOOTER_BYTES: u64 = 1 << 16;

/// A piece of work: the row groups that start in a range of a Parquet file, or a whole text file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Slice {
    pub file: DataFile,
    pub bytes: Range<u64>,
}

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// How the files of one table become rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub(super) schema: SchemaRef,
    /// The last columns of the schema, whose values come from `key=value` folders.
    pub(super) partition_columns: Vec<Values>,
    pub(super) content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Content {
    Parquet(Arc<ParquetTable>),
    Text(Arc<TextTable>, TextOptions),
    /// One row for each file.
    Answers(Question),
}

impl Content {
    /// About how many bytes it takes to read the file.
    pub fn work(&self, file: &DataFile) -> u64 {
        match (self, file.format) {
            (Self::Answers(Question::Columns(_)), Format::Parquet) => FOOTER_BYTES,
            _ => file.size,
        }
    }
}

impl Reading {
    /// The columns that are stored in the files.
    pub(super) fn file_schema(&self) -> SchemaRef {
        let fields = self.schema.fields();
        Arc::new(Schema::new(&fields[..fields.len() - self.partition_columns.len()]))
    }

    /// The value that the file's folders give to a column, if the column is not stored.
    pub(super) fn partition_value(&self, file: &DataFile, column: usize) -> Result<Option<ScalarValue>> {
        let Some(index) = (column + self.partition_columns.len()).checked_sub(self.schema.fields().len()) else {
            return Ok(None);
        };
        let name = self.schema.field(column).name();
        let text = file.partition().find(|(key, _)| key == name).and_then(|(_, value)| value);
        text::parse_one(&self.partition_columns[index], text.as_deref()).map(Some)
    }
}

/// Turns each row of its input, which is an encoded [`Slice`], into the rows stored there.
///
/// The slices are an input and not a field because Ballista shares out only the leaves that it
/// knows. A leaf of our own would run whole in every task.
#[derive(Clone, Debug)]
pub(crate) struct ReadExec {
    slices: Arc<dyn ExecutionPlan>,
    pub reading: Arc<Reading>,
    pub projection: Vec<usize>,
    /// Lets the reader skip rows, but does not oblige it to.
    predicate: Option<Arc<dyn PhysicalExpr>>,
    properties: Arc<PlanProperties>,
}

impl ReadExec {
    pub fn try_new(
        slices: Arc<dyn ExecutionPlan>,
        reading: Arc<Reading>,
        projection: Vec<usize>,
        predicate: Option<Arc<dyn PhysicalExpr>>,
    ) -> Result<Self> {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(Arc::new(reading.schema.project(&projection)?)),
            Partitioning::UnknownPartitioning(slices.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Ok(Self { slices, reading, projection, predicate, properties })
    }

    /// The same scan with some columns as the files store them, if there are any that allow and suit it.
    pub fn with_stored_types(&self, allows: impl Fn(&Field) -> bool) -> Result<Option<Self>> {
        let Content::Parquet(table) = &self.reading.content else {
            return Ok(None);
        };
        let stored = |field: &Field| table.stored_type(field).filter(|_| allows(field));
        if self.predicate.is_some() || self.schema().fields().iter().all(|field| stored(field).is_none()) {
            return Ok(None);
        }
        let fields = self.reading.schema.fields().iter().map(|field| match stored(field) {
            Some(data_type) => Arc::new(Field::new(field.name(), data_type, true)),
            None => Arc::clone(field),
        });
        let reading = Reading { schema: Arc::new(Schema::new(fields.collect_vec())), ..Reading::clone(&self.reading) };
        Self::try_new(Arc::clone(&self.slices), Arc::new(reading), self.projection.clone(), None).map(Some)
    }

    /// Starts on a small file now, and on a large one when its rows are wanted.
    async fn open(self: Arc<Self>, slice: Slice, context: Arc<TaskContext>) -> Batches {
        let is_small = self.reading.content.work(&slice.file) < SMALL_FILE_BYTES;
        let mut batches = Box::pin(stream::once(async move { self.read(slice, context) }).try_flatten().peekable());
        if is_small {
            batches.as_mut().peek().await;
        }
        batches
    }

    fn read(&self, slice: Slice, context: Arc<TaskContext>) -> Result<Batches> {
        let file_schema = self.reading.file_schema();
        let stored = file_schema.fields().len();
        let columns: Vec<usize> = self.projection.iter().copied().filter(|&column| column < stored).collect();
        let constants = self.projection.iter().map(|&column| self.reading.partition_value(&slice.file, column));
        let constants: Vec<Option<ScalarValue>> = constants.collect::<Result<_>>()?;
        log::debug!("reading {}", slice.file.shown);
        let (file, bytes) = (Pinned::new(slice.file, &context.runtime_env())?, slice.bytes);
        let batches = match &self.reading.content {
            Content::Parquet(table) => {
                let (table, predicate) = (Arc::clone(table), self.predicate.clone());
                Scan { file, bytes, table, schema: file_schema, columns, predicate, context }.read()
            }
            Content::Text(table, options) => text::read(file, Arc::clone(table), columns, options.clone(), context),
            Content::Answers(question) => question.clone().answer(file, context).into_stream().boxed(),
        };
        let schema = self.schema();
        let complete = move |batch: RecordBatch| {
            let (rows, mut stored) = (batch.num_rows(), batch.columns().iter().cloned());
            let columns = constants.iter().filter_map(|constant| match constant {
                Some(value) => Some(value.to_array_of_size(rows)),
                None => stored.next().map(Ok),
            });
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns.collect::<Result<_>>()?, &options)?)
        };
        Ok(batches.map(move |batch| complete(batch?)).boxed())
    }
}

impl DisplayAs for ReadExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        write!(f, "ReadExec: projection=[{}]", self.schema().fields().iter().map(|field| field.name()).join(", "))?;
        self.predicate.iter().try_for_each(|predicate| write!(f, ", predicate={predicate}"))
    }
}

impl ExecutionPlan for ReadExec {
    fn name(&self) -> &str {
        "ReadExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.slices]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.predicate.as_ref().map_or(Ok(TreeNodeRecursion::Continue), visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let [slices] = take_function_args(self.name(), children)?;
        let Self { reading, projection, predicate, .. } = Arc::unwrap_or_clone(self);
        Ok(Arc::new(Self::try_new(slices, reading, projection, predicate)?))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let decode = |batch: RecordBatch| {
            let slices = batch.column(0).as_binary::<i32>().iter().flatten().map(wire::decode::<Slice>);
            stream::iter(slices.collect::<Vec<_>>())
        };
        let (reader, slices) = (Arc::new(self.clone()), self.slices.execute(partition, Arc::clone(&context))?);
        let open = move |slice| Arc::clone(&reader).open(slice, Arc::clone(&context)).map(Ok::<_, DataFusionError>);
        let batches = slices.map_ok(decode).try_flatten().map_ok(open).try_buffered(SMALL_FILES_AT_ONCE);

        let stream = RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten());
        Ok(Box::pin(datafusion::physical_plan::coop::cooperative(stream)))
    }
}
