//! Arrow data on its way in and out, through the PyCapsule interface and without a copy.

use std::ffi::CStr;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayData, RecordBatch, RecordBatchIterator, RecordBatchReader, StructArray};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::prelude::DataFrame;
use lakediff::report;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::waiting::exception;

const STREAM: &CStr = c"arrow_array_stream";
/// What pandas calls an index that has no name, such as the row numbers that a filter leaves.
const UNNAMED_INDEX: &str = "__index_level_";
const BATCH_ROWS: usize = 32_768;

pub fn reader_of(data: &Bound<PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = data.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    // SAFETY: a capsule of this name holds such a stream, and its consumer may move the stream out.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(capsule.pointer_checked(Some(STREAM))?.cast().as_ptr()) };
    data.py().detach(|| RecordBatchStreamReader::try_new(stream)).map_err(|error| {
        let type_name = data.get_type().name().map(|name| name.to_string()).unwrap_or_default();
        PyTypeError::new_err(format!("cannot read this {type_name} as a table: {error}"))
    })
}

fn restore_null_columns(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    if batch.schema_ref() == schema {
        return Ok(batch);
    }
    let data = restore_null_type(StructArray::from(batch).into_data(), &DataType::Struct(schema.fields().clone()))?;
    Ok(StructArray::from(data).into())
}

/// Returns `data` as `data_type`, which differs from its own type only by having the null type at some leaves.
fn restore_null_type(data: ArrayData, data_type: &DataType) -> Result<ArrayData, ArrowError> {
    if data.data_type() == data_type {
        return Ok(data);
    } else if data_type.is_null() {
        return Ok(ArrayData::new_null(data_type, data.len()));
    }
    let template = ArrayData::new_empty(data_type);
    let children = data.child_data().iter().zip(template.child_data());
    let children = children.map(|(child, template)| restore_null_type(child.clone(), template.data_type()));
    let children = children.collect::<Result<_, _>>()?;
    data.into_builder().data_type(data_type.clone()).child_data(children).build()
}

/// A finished table.
#[pyclass(frozen, module = "lakediff._native")]
pub struct Rows {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: vec![batch] }
    }
}

impl Rows {
    pub async fn collect(frame: DataFrame) -> Result<Self> {
        let planned = Arc::clone(frame.schema().inner());
        let batches = frame.collect().await?;
        Ok(Self { schema: batches.first().map_or(planned, RecordBatch::schema), batches })
    }

    /// A data frame often comes as one batch, which is shared out so that all cores can read it.
    pub fn to_table(&self, partitions: usize) -> Result<MemTable> {
        let slices = self.batches.iter().flat_map(|batch| {
            (0..batch.num_rows())
                .step_by(BATCH_ROWS)
                .map(|start| batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))
        });
        let slices: Vec<_> = slices.collect();
        let mut shares: Vec<_> = slices.chunks(slices.len().div_ceil(partitions).max(1)).map(Vec::from).collect();
        shares.resize(shares.len().max(1), Vec::new());
        MemTable::try_new(Arc::clone(&self.schema), shares)
    }

    /// Reads all batches. Their placeholder columns become null columns where `schema` has the null type.
    fn read(reader: RecordBatchStreamReader, schema: SchemaRef) -> Result<Self> {
        let kept: Vec<_> =
            (0..schema.fields().len()).filter(|&at| !schema.field(at).name().starts_with(UNNAMED_INDEX)).collect();
        let batches =
            reader.map(|batch| restore_null_columns(batch?, &schema)?.project(&kept)).collect::<Result<_, _>>()?;
        Ok(Self { schema: Arc::new(schema.project(&kept)?), batches })
    }

    fn head(&self, mut rows: usize) -> Result<RecordBatch> {
        let slices = self.batches.iter().map(|batch| {
            let taken = rows.min(batch.num_rows());
            rows -= taken;
            batch.slice(0, taken)
        });
        Ok(concat_batches(&self.schema, &slices.collect::<Vec<_>>())?)
    }
}

#[pymethods]
impl Rows {
    /// Imports `data`. If it has placeholders for null-typed columns, `original` exports its true schema.
    #[new]
    #[pyo3(signature = (data, original = None))]
    fn new(py: Python, data: &Bound<PyAny>, original: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let reader = reader_of(data)?;
        let schema = original.map(reader_of).transpose()?.as_ref().unwrap_or(&reader).schema();
        py.detach(|| Self::read(reader, schema)).map_err(|error| exception(py, &error))
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), Arc::clone(&self.schema));
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn columns(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    fn json(&self, py: Python) -> PyResult<String> {
        py.detach(|| report::to_json(&self.batches)).map_err(|error| exception(py, &error))
    }

    fn text(&self, py: Python, rows: usize) -> PyResult<String> {
        self.head(rows).and_then(|head| report::to_text(&[head])).map_err(|error| exception(py, &error))
    }

    fn html(&self, py: Python, rows: usize) -> PyResult<String> {
        self.head(rows).and_then(|head| report::html_table(&head)).map_err(|error| exception(py, &error))
    }
}
