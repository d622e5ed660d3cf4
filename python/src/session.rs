//! A session, and the diff that it makes.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use datafusion::common::{ScalarValue, TableReference, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};
use datafusion::prelude::SessionContext;
use lakediff::diff::{self, Request};
use lakediff::history::{Checkout, Commit};
use lakediff::lake::{Lake, Table};
use lakediff::report::{self, Markdown, Text, WhyNotText};
use lakediff::why_not::{self, Expected, WhyNot};
use lakediff::{Engine, Script, TABLE_FUNCTIONS, TableFunction};
use pyo3::prelude::*;

use crate::rows::Rows;
use crate::waiting::{exception, wait};

#[derive(FromPyObject)]
pub enum Argument {
    Flag(bool),
    Whole(i64),
    Number(f64),
    Text(String),
}

/// A table function with its arguments, of which `None` takes the default.
#[derive(Clone, Debug)]
pub struct Call {
    pub function: &'static TableFunction,
    pub arguments: Vec<Expr>,
}

impl Call {
    pub fn new(name: &str, arguments: Vec<Option<Argument>>) -> Result<Self> {
        let function = TABLE_FUNCTIONS.iter().find(|function| function.name == name);
        let literal = |argument| match argument {
            None => lit(ScalarValue::Null),
            Some(Argument::Flag(flag)) => lit(flag),
            Some(Argument::Whole(whole)) => lit(whole),
            Some(Argument::Number(number)) => lit(number),
            Some(Argument::Text(text)) => lit(text),
        };
        let function = function.ok_or_else(|| plan_datafusion_err!("there is no table function {name}"))?;
        Ok(Self { function, arguments: arguments.into_iter().map(literal).collect() })
    }
}

/// Data, or a path.
#[derive(FromPyObject)]
enum Source {
    Rows(Py<Rows>),
    Path(String),
}

#[pyclass(frozen, module = "lakediff._native")]
pub struct Session {
    pub ctx: SessionContext,
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python,
        memory_limit: Option<String>,
        cluster: Option<String>,
        settings: Vec<(String, String)>,
    ) -> PyResult<Self> {
        wait(py, async move {
            let memory_limit = memory_limit.as_deref().map(Engine::parse_size).transpose()?;
            Ok(Self { ctx: Engine { memory_limit, cluster, settings }.start().await? })
        })
    }

    /// The rows of the last statement that has any.
    fn sql(&self, py: Python, script: String) -> PyResult<Rows> {
        let ctx = self.ctx.clone();
        wait(py, async move {
            let (mut script, mut rows) =
                (Script::new(&script)?, RecordBatch::new_empty(Arc::new(Schema::empty())).into());
            while let Some(query) = script.next_query(&ctx).await? {
                rows = Rows::collect(query).await?;
            }
            Ok(rows)
        })
    }

    fn call(&self, py: Python, name: String, arguments: Vec<Option<Argument>>) -> PyResult<Rows> {
        let ctx = self.ctx.clone();
        wait(py, async move {
            let Call { function, arguments } = Call::new(&name, arguments)?;
            Rows::collect(function.call(&ctx, &arguments)?).await
        })
    }

    fn diff(
        &self,
        py: Python,
        old: String,
        new: String,
        tables: Vec<String>,
        hints: Option<String>,
    ) -> PyResult<Analysis> {
        let ctx = self.ctx.clone();
        wait(py, async move { Ok(Analysis(Arc::new(Request { old, new, tables, hints }.run(&ctx).await?))) })
    }

    fn commit(&self, py: Python, lake: String, message: String, only_if_changed: bool) -> PyResult<u64> {
        let ctx = self.ctx.clone();
        wait(py, async move { Ok(Commit { lake, message, only_if_changed }.run(&ctx).await?.version) })
    }

    fn checkout(
        &self,
        py: Python,
        version: String,
        folder: String,
        format: Option<String>,
        force: bool,
    ) -> PyResult<Vec<String>> {
        let ctx = self.ctx.clone();
        wait(py, async move {
            let format = format.map(|format| format.parse()).transpose()?;
            Ok(Checkout { version, folder, format, force }.run(&ctx).await?.files)
        })
    }

    fn why_not(
        &self,
        py: Python,
        query: String,
        text: String,
        is_pattern: bool,
        since: Option<String>,
        lake: Option<String>,
    ) -> PyResult<Answer> {
        let (ctx, expected) =
            (self.ctx.clone(), if is_pattern { Expected::Pattern(text) } else { Expected::Predicate(text) });
        wait(py, async move { WhyNot { query, expected, since, lake }.run(&ctx).await.map(Answer) })
    }

    /// Without a schema, the table goes into the default one.
    fn register(&self, py: Python, schema: Option<String>, name: String, source: Source) -> PyResult<()> {
        let ctx = self.ctx.clone();
        wait(py, async move {
            let table = match source {
                Source::Rows(rows) => Arc::new(rows.get().to_table(ctx.copied_config().target_partitions())?),
                Source::Path(path) => Arc::clone(&Table::resolve(&ctx, &path).await?.provider),
            };
            let schema = find_schema(&ctx, schema)?;
            schema.deregister_table(&name)?;
            schema.register_table(name, table).map(drop)
        })
    }

    fn register_lake(&self, py: Python, path: String) -> PyResult<()> {
        let ctx = self.ctx.clone();
        wait(py, async move { Lake::open(&ctx, &path).await?.register(&ctx) })
    }

    fn has_table(&self, name: &str) -> bool {
        self.ctx.table_exist(TableReference::bare(name)).unwrap_or(false)
    }

    fn drop_table(&self, py: Python, name: &str) -> PyResult<()> {
        self.ctx.deregister_table(TableReference::bare(name)).map(drop).map_err(|error| exception(py, &error))
    }

    fn drop_schema(&self, py: Python, name: &str) -> PyResult<()> {
        let dropped = default_catalog(&self.ctx).and_then(|catalog| catalog.deregister_schema(name, true));
        dropped.map(drop).map_err(|error| exception(py, &error))
    }
}

fn default_catalog(ctx: &SessionContext) -> Result<Arc<dyn datafusion::catalog::CatalogProvider>> {
    let name = ctx.copied_config().options().catalog.default_catalog.clone();
    ctx.catalog(&name).ok_or_else(|| plan_datafusion_err!("there is no catalog {name}"))
}

fn find_schema(ctx: &SessionContext, name: Option<String>) -> Result<Arc<dyn SchemaProvider>> {
    let name = name.unwrap_or_else(|| ctx.copied_config().options().catalog.default_schema.clone());
    let catalog = default_catalog(ctx)?;
    catalog.schema(&name).map(Ok).unwrap_or_else(|| {
        let schema: Arc<dyn SchemaProvider> = Arc::new(MemorySchemaProvider::new());
        catalog.register_schema(&name, Arc::clone(&schema)).map(|_| schema)
    })
}

#[pyclass(frozen, module = "lakediff._native")]
pub struct Analysis(Arc<diff::Analysis>);

#[pymethods]
impl Analysis {
    fn rows(&self, py: Python) -> PyResult<Rows> {
        report::to_batch(&self.0.diff.to_rows()).map(Rows::from).map_err(|error| exception(py, &error))
    }

    fn text(&self) -> String {
        Text { diff: &self.0.diff, colour: false }.to_string()
    }

    fn markdown(&self) -> String {
        Markdown(&self.0.diff).to_string()
    }

    fn explanation(&self) -> String {
        self.0.explanation().to_string()
    }

    fn html(&self, py: Python) -> PyResult<String> {
        let analysis = Arc::clone(&self.0);
        wait(py, async move { report::html(&analysis).await })
    }

    fn views(&self, py: Python) -> PyResult<String> {
        let analysis = Arc::clone(&self.0);
        wait(py, async move { analysis.views().await })
    }
}

#[pyclass(frozen, module = "lakediff._native")]
pub struct Answer(why_not::Answer);

#[pymethods]
impl Answer {
    fn rows(&self, py: Python) -> PyResult<Rows> {
        report::to_batch(&self.0.operators).map(Rows::from).map_err(|error| exception(py, &error))
    }

    fn is_in_result(&self) -> bool {
        self.0.is_in_result
    }

    fn text(&self) -> String {
        WhyNotText { answer: &self.0, colour: false }.to_string()
    }

    fn html(&self, py: Python) -> PyResult<String> {
        report::why_not_html(&self.0).map_err(|error| exception(py, &error))
    }
}
