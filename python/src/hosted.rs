//! lakediff's functions for the `datafusion` package, which is another build of DataFusion in the same process.

use std::collections::HashMap;
use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{self, CatalogProviderList, MemoryCatalogProviderList, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion_ffi::proto::logical_extension_codec::FFI_LogicalExtensionCodec;
use datafusion_ffi::table_provider::FFI_TableProvider;
use datafusion_ffi::udaf::FFI_AggregateUDF;
use datafusion_ffi::udf::FFI_ScalarUDF;
use futures::{TryStreamExt, stream};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::host_tables;
use crate::session::{Argument, Call, Session};
use crate::waiting::{runtime, wait};

#[pyfunction]
pub fn aggregate_functions(py: Python) -> PyResult<Vec<Bound<PyCapsule>>> {
    let export =
        |function| PyCapsule::new_with_value(py, FFI_AggregateUDF::from(function), c"datafusion_aggregate_udf");
    lakediff::udfs::aggregate_functions().into_iter().map(export).collect()
}

#[pyfunction]
pub fn scalar_functions(py: Python) -> PyResult<Vec<Bound<PyCapsule>>> {
    let export = |function| PyCapsule::new_with_value(py, FFI_ScalarUDF::from(function), c"datafusion_scalar_udf");
    lakediff::udfs::scalar_functions().into_iter().map(export).collect()
}

/// The result of a table function. It crosses as a table, since `FFI_TableFunction` reads our runtime with the
/// host's layout and can crash.
#[pyclass(frozen, module = "lakediff._native")]
#[derive(Clone)]
pub struct HostedTable {
    ctx: SessionContext,
    call: Call,
    schema: SchemaRef,
}

#[pymethods]
impl HostedTable {
    /// The work runs in a session like this one, with the host's tables.
    #[new]
    fn new(
        py: Python,
        session: &Session,
        host: Py<PyAny>,
        name: String,
        arguments: Vec<Option<Argument>>,
    ) -> PyResult<Self> {
        let state = session.ctx.state();
        wait(py, async move {
            let catalogs = MemoryCatalogProviderList::new();
            catalogs.register_catalog(
                state.config_options().catalog.default_catalog.clone(),
                host_tables::catalog(host).await?,
            );
            let ctx = SessionContext::from(
                SessionStateBuilder::new_from_existing(state).with_catalog_list(Arc::new(catalogs)).build(),
            );
            let call = Call::new(&name, arguments)?;
            let fields = call.function.call(&ctx, &call.arguments)?.schema().fields().clone();
            // DataFusion takes two scans of one function for the same, unless their schemas differ.
            let metadata = HashMap::from([("lakediff.arguments".to_owned(), format!("{:?}", call.arguments))]);
            Ok(Self { ctx, call, schema: Arc::new(Schema::new_with_metadata(fields, metadata)) })
        })
    }

    fn __datafusion_table_provider__<'py>(&self, host: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
        let getter = host.getattr_opt("__datafusion_logical_extension_codec__")?;
        let capsule = getter.map_or_else(|| Ok(host.clone()), |getter| getter.call0())?.cast_into::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(c"datafusion_logical_extension_codec"))?;
        // SAFETY: a capsule of this name holds such a codec, and `register` has checked the host's version.
        let codec = unsafe { pointer.cast::<FFI_LogicalExtensionCodec>().as_ref() }.clone();
        let table = FFI_TableProvider::new_with_ffi_codec(
            Arc::new(self.clone()),
            false,
            Some(runtime()?.handle().clone()),
            codec,
        );
        PyCapsule::new_with_value(host.py(), table, c"datafusion_table_provider")
    }
}

impl Debug for HostedTable {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.call.fmt(f)
    }
}

#[async_trait]
impl TableProvider for HostedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// The host sees one leaf.
    async fn scan(
        &self,
        _host: &dyn catalog::Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut frame = self.call.function.call(&self.ctx, &self.call.arguments)?;
        let mut schema = self.schema();
        if let Some(projection) = projection {
            let columns = frame.schema().columns();
            frame = frame.select(projection.iter().map(|&index| Expr::from(columns[index].clone())))?;
            schema = Arc::new(schema.project(projection)?);
        }
        let run = Arc::new(Run { frame, schema: Arc::clone(&schema) });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![run], None, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Run {
    frame: DataFrame,
    schema: SchemaRef,
}

impl PartitionStream for Run {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::once(self.frame.clone().execute_stream()).try_flatten();
        // An error crosses as text, so it is put in words here.
        let batches = batches.map_err(|error| DataFusionError::Execution(lakediff::error_message(&error)));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
