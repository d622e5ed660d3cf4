//! The tables of a `datafusion` context, read as Arrow streams.
//!
//! Its own providers would be handed our session, and refuse one that has a setting which their release lacks.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, SchemaProvider, Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use pyo3::prelude::*;

use crate::rows::reader_of;

/// A `_HostTables` of `_hosted.py`. It is called on threads that may block, as the host starts its runtime for each call.
type Host = Arc<Py<PyAny>>;

pub async fn catalog(host: Py<PyAny>) -> Result<Arc<dyn CatalogProvider>> {
    let (host, catalog) = (Arc::new(host), MemoryCatalogProvider::new());
    let schemas: Vec<(String, Vec<String>)> = ask(&host, |host| host.call_method0("names")?.extract()).await?;
    for (name, tables) in schemas {
        catalog.register_schema(&name.clone(), Arc::new(HostSchema { host: Arc::clone(&host), name, tables }))?;
    }
    Ok(Arc::new(catalog))
}

async fn ask<T: Send + 'static>(
    host: &Host,
    question: impl FnOnce(&Bound<PyAny>) -> PyResult<T> + Send + 'static,
) -> Result<T> {
    let host = Arc::clone(host);
    let answer = SpawnedTask::spawn_blocking(move || Python::attach(|py| question(host.bind(py))));
    answer.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?.map_err(external)
}

fn external(error: PyErr) -> DataFusionError {
    DataFusionError::External(error.into())
}

#[derive(Debug)]
struct HostSchema {
    host: Host,
    name: String,
    tables: Vec<String>,
}

#[async_trait]
impl SchemaProvider for HostSchema {
    fn table_names(&self) -> Vec<String> {
        self.tables.clone()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.tables.iter().any(|table| table == name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !self.table_exist(name) {
            return Ok(None);
        }
        let place = (self.name.clone(), name.to_owned());
        let open = |host: &Bound<PyAny>| {
            let frame = host.call_method1("table", place)?;
            let schema = reader_of(&frame.call_method0("schema")?.call_method0("empty_table")?)?.schema();
            Ok(HostTable { frame: Arc::new(frame.unbind()), schema })
        };
        Ok(Some(Arc::new(ask(&self.host, open).await?)))
    }
}

#[derive(Debug)]
struct HostTable {
    frame: Arc<Py<PyAny>>,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for HostTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema, projection.as_ref())?;
        let rows = Arc::new(Self { frame: Arc::clone(&self.frame), schema: Arc::clone(&schema) });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![rows], None, [], false, limit)?))
    }
}

impl PartitionStream for HostTable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (frame, schema) = (Arc::clone(&self.frame), Arc::clone(&self.schema));
        let mut stream = RecordBatchReceiverStream::builder(Arc::clone(&schema), 2);
        let output = stream.tx();
        stream.spawn_blocking(move || {
            let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
            let open =
                |py: Python| reader_of(&py.import("lakediff._hosted")?.call_method1("columns_of", (&*frame, names))?);
            for rows in Python::attach(open).map_err(external)? {
                let rows = rows?;
                let (columns, count) = (
                    &rows.columns()[..schema.fields().len()],
                    RecordBatchOptions::new().with_row_count(Some(rows.num_rows())),
                );
                if output
                    .blocking_send(Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns.into(), &count)?))
                    .is_err()
                {
                    break;
                }
            }
            Ok(())
        });
        stream.build()
    }
}
